import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { join } from "node:path";
import type { Server } from "proxy-chain";
import { log } from "../log.ts";
import { messageOf } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { hostIn, isLoopback } from "./hosts.ts";

const LOOPBACK = "localhost,127.0.0.1,::1,0.0.0.0";
const NODE_TUNNEL = join(import.meta.dir, "node-tunnel.cjs");

/** The user's own proxy for one scheme. */
export function usersProxy(env: Env, scheme: "http" | "https"): URL | undefined {
  const names = [`${scheme}_proxy`, "all_proxy"].flatMap((name) => [name, name.toUpperCase()]);
  const value = names.map((name) => env[name]).find(Boolean);
  return (value && URL.parse(value.includes("://") ? value : `http://${value}`)) || undefined;
}

/** The user's own proxy for a host, unless their NO_PROXY leaves the host out. */
export function upstreamFor(env: Env, host: string, scheme: "http" | "https"): string | undefined {
  const matches = (entry: string): boolean =>
    entry === "*" || `.${host}`.endsWith(`.${hostIn(entry)?.replace("*.", "")}`);
  const isDirect = isLoopback(host) || (env.no_proxy || env.NO_PROXY || "").split(/[\s,]+/).some(matches);
  return isDirect ? undefined : usersProxy(env, scheme)?.href;
}

/** One agent's way out. Its port says whose connection it is, so no program has to know a password. */
export class AgentProxy {
  readonly #listener = createServer({ pauseOnConnect: true, noDelay: true }, (socket) => this.#accept(socket));
  readonly #sockets = new Set<Socket>();
  #server: Promise<Server> | undefined;

  /** `objection` gives the reason if a host is refused. `env` names the user's own proxy. */
  constructor(
    private readonly env: Env,
    private readonly objection: (host: string) => Promise<string | undefined>,
  ) {}

  async listen(): Promise<this> {
    await once(this.#listener.listen(0, "127.0.0.1"), "listening");
    return this;
  }

  get port(): number {
    return (this.#listener.address() as AddressInfo).port;
  }

  /** What points programs at it. */
  get variables(): Env {
    const url = `http://127.0.0.1:${this.port}`;
    const java = ["http", "https"].map(
      (scheme) => `-D${scheme}.proxyHost=127.0.0.1 -D${scheme}.proxyPort=${this.port}`,
    );
    const forJava = (name: string, ...more: string[]): string => [this.env[name] ?? [], java, more].flat().join(" ");
    const usual = { http_proxy: url, https_proxy: url, all_proxy: url, no_proxy: LOOPBACK };
    return {
      ...usual,
      ...Object.fromEntries(Object.entries(usual).map(([name, value]) => [name.toUpperCase(), value])),
      NODE_OPTIONS: `--require ${JSON.stringify(NODE_TUNNEL)} ${this.env.NODE_OPTIONS ?? ""}`.trim(),
      DELEG8_PROXY_PORT: String(this.port),
      YARN_HTTP_PROXY: url,
      YARN_HTTPS_PROXY: url,
      GRADLE_OPTS: forJava("GRADLE_OPTS"),
      SBT_OPTS: forJava("SBT_OPTS"),
      MAVEN_OPTS: forJava("MAVEN_OPTS", "-Daether.connector.http.useSystemProperties=true"),
      // These outrank a proxy in the programs' own settings, which could not be reached directly.
      npm_config_proxy: url,
      npm_config_https_proxy: url,
      PIP_PROXY: url,
      CARGO_HTTP_PROXY: url,
    };
  }

  close(): void {
    this.#listener.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Most agents never use the network, so the library is loaded at the first connection. */
  #accept(socket: Socket): void {
    this.#sockets.add(socket);
    socket.on("error", () => {}).on("close", () => this.#sockets.delete(socket));
    this.#server ??= this.#load();
    this.#server.then(
      ({ server }) => server.emit("connection", socket) && socket.resume(),
      (error) => {
        log(`the proxy could not start: ${messageOf(error)}`);
        socket.destroy();
      },
    );
  }

  async #load(): Promise<Server> {
    const { Server, RequestError } = await import("proxy-chain");
    return new Server({
      authRealm: "deleg8",
      prepareRequestFunction: async ({ hostname, isHttp }) => {
        const host = hostIn(hostname) ?? hostname;
        const objection = await this.objection(host);
        if (objection) throw new RequestError(`${objection}\n`, 403);
        return { upstreamProxyUrl: upstreamFor(this.env, host, isHttp ? "http" : "https") };
      },
    });
  }
}
