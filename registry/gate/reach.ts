import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Journal } from "../changes/journal.ts";
import { readText } from "../files.ts";
import { toPath, toText } from "../git/byte-paths.ts";
import { realPath } from "../paths.ts";
import type { Tag } from "../processes/tags.ts";
import { Refusal } from "../refusal.ts";
import type { Attempt, ReachLimits } from "../sandbox/attempts.ts";
import { covers, hostIn, isLoopback } from "../sandbox/hosts.ts";
import { foldersOnWay, plannedPaths, type WritePlan } from "../sandbox/plan.ts";
import { AgentProxy, usersProxy } from "../sandbox/proxy.ts";
import type { Env } from "../schemas/home.ts";
import { secretsInSettings } from "../secret-values.ts";
import { secretsOf } from "../secrets.ts";
import { removeFolder } from "../worktrees/folders.ts";
import { whyHidden } from "./checks.ts";
import type { Confinement } from "./contract.ts";
import { netrcEntries, netrcFile } from "./logins.ts";
import { allowing, excerpt } from "./rules.ts";
import type { Scope } from "./scope.ts";
import { Sources } from "./sources.ts";
import { ownDaemons, standIns } from "./tool-settings.ts";
import { settingsFiles } from "./toolchains.ts";
import { secretVariables, withheld, withheldByBash, withoutSigning } from "./variables.ts";

const DNS_PORT = 53;

const processOf = (thread: number): string => /^Tgid:\s*(\d+)/m.exec(readText(`/proc/${thread}/status`))?.[1] ?? "";

/** What one agent's commands can reach, beside files: hosts, sockets, other processes and variables. */
export class Reach {
  readonly #sources: Sources;
  /** The user's own proxy, which a package manager's settings may name in place of the environment. */
  readonly #upstream: Env;
  #proxy: Promise<AgentProxy> | undefined;
  #proxyPort: number | undefined;
  #secrets: string[] | undefined;
  #signsCommits: boolean | undefined;
  /** For its tools, which make it if they need it. A socket's path must be short, and a Mac's TMPDIR is not. */
  readonly #temp = join(realPath("/tmp"), `deleg8-tools-${crypto.randomUUID()}`);
  #netrc: Promise<string | undefined> | undefined;
  /**
   * A backend inside the sandbox must reach its provider, which only it knows. Until the first command, whatever
   * connects is the backend itself, so those hosts and processes are noted as its own.
   */
  #onlyBackend: boolean;
  readonly #backends = new Set<string>();
  /** The hosts that its own fetch tool is reading. */
  readonly #fetching = new Set<string[]>();

  constructor(
    private readonly gate: { readonly scope: Scope; report(violation: Refusal): void },
    journal: Journal,
    private readonly tag: Tag,
    private readonly confinement: Confinement,
  ) {
    this.#sources = new Sources(gate.scope.workplace, journal);
    this.#upstream = { ...gate.scope.workplace.env };
    this.#onlyBackend = confinement === "conversation";
  }

  get isOpen(): boolean {
    const { network, sandbox } = this.gate.scope.workplace.rules;
    return network === "open" || sandbox === "full-access";
  }

  startCommand(command: string): void {
    this.#onlyBackend = false;
    this.#sources.command = command.slice(0, 4096);
  }

  /** Lets a backend inside the sandbox fetch these pages. Gives the function that ends that. */
  startFetch(request: string): () => void {
    const urls = this.confinement === "conversation" ? (request.match(/https?:\/\/[^\s"'\\]+/g) ?? []) : [];
    const hosts = urls.flatMap((url) => hostIn(url) ?? []);
    this.#fetching.add(hosts);
    return () => this.#fetching.delete(hosts);
  }

  /** How a command's environment differs from the backend's, the files that this needs it to read, and what starts it. */
  async environment(): Promise<{ unset: string[]; set: Env; readable: string[]; launcher: string[] }> {
    const { workplace, needs, allowed } = this.gate.scope;
    const settings = await this.#sources.settings();
    if (workplace.rules.sandbox === "full-access")
      return { unset: [], set: ownDaemons(workplace, this.#temp), readable: [], launcher: [] };
    this.#secrets ??= secretVariables(workplace);
    this.#signsCommits ??= settingsFiles(workplace).some((file) => /gpgsign/i.test(readText(file)));
    this.#netrc ??= this.#copyNetrc();
    const names = withheld([...this.#secrets, ...(needs.secrets ?? [])], workplace, settings);
    const netrc = await this.#netrc;
    const proxied = this.isOpen ? {} : (await this.#startProxy(settings)).variables;
    const { launcher, variables } = standIns(workplace, this.#temp);
    const set = {
      ...proxied,
      ...variables,
      ...ownDaemons(workplace, this.#temp, proxied.GRADLE_OPTS),
      ...(this.#signsCommits && withoutSigning(workplace, allowed)),
      ...(netrc && { NETRC: netrc }),
      ...(this.confinement === "conversation" && withheldByBash(names, workplace.env)),
    };
    return {
      unset: names.filter((name) => !needs.usesVariable?.(name)),
      set,
      readable: netrc ? [netrc] : [],
      launcher,
    };
  }

  /** For the watcher. */
  limits(plan: WritePlan): Omit<ReachLimits, "limitTag"> {
    const proxies = (["http", "https"] as const).flatMap((scheme) => usersProxy(this.#upstream, scheme) ?? []);
    return {
      tag: this.tag,
      openNetwork: this.isOpen,
      closedPorts: [
        DNS_PORT,
        ...proxies.filter(({ host }) => isLoopback(hostIn(host) ?? "")).map(({ port }) => Number(port)),
      ],
      proxyPort: this.#proxyPort,
      hidden: [plan.hidden, plan.home?.path ?? []].flat().map(toPath),
      hasPrivateHome: plan.home?.folder !== undefined,
      onWay: new Set(foldersOnWay(plan).map(toPath)),
      entries: new Map(
        plannedPaths(plan)
          .entries()
          .map(([path, access]) => [toPath(path), access]),
      ),
    };
  }

  /** Whether a call that the watcher has held may go ahead after all. */
  permits(attempt: Attempt): boolean {
    if (attempt.kind === "address" && this.confinement === "conversation") {
      if (this.#onlyBackend) this.#backends.add(processOf(attempt.thread));
      if (this.#backends.has(processOf(attempt.thread))) return true;
    }
    // A backend looks for logins as it starts, and that is not the model's doing.
    if (!this.#onlyBackend) this.gate.report(this.#describe(attempt));
    return false;
  }

  async close(): Promise<void> {
    (await this.#proxy?.catch(() => {}))?.close();
    const netrc = await this.#netrc?.catch(() => {});
    if (netrc) rmSync(netrc, { force: true });
    for (const path of [this.#temp, `${this.#temp}.sock`]) await removeFolder(path);
  }

  #describe(attempt: Attempt): Refusal {
    if (attempt.kind === "signal") {
      const { target } = attempt;
      const subject =
        target > 0 ? `process ${target} (${readText(`/proc/${target}/comm`).trim()})` : `the processes ${target}`;
      const why = "an agent may signal only what it started. The user can stop it, or sandbox full-access can";
      return new Refusal("denied_signal", `Refused a signal to ${subject}: ${why}.`, String(target));
    }
    if (attempt.kind === "address") {
      const { host, port } = attempt;
      const subject = port === DNS_PORT ? `a name lookup at ${host}` : `a direct connection to ${host} port ${port}`;
      const program = excerpt(readText(`/proc/${processOf(attempt.thread)}/comm`).trim());
      const why =
        "other hosts are reached only through the proxy in HTTPS_PROXY. A program that cannot use one needs network: open";
      return new Refusal("denied_host", `Refused ${subject}, by ${program}: ${why}.`, host);
    }
    const path = toText(attempt.path);
    if (attempt.kind === "read") return whyHidden(this.gate.scope, path);
    const why =
      "what listens there acts for the user, outside the rules. The user can open it with writable in the config, unless it is deleg8's own";
    return new Refusal("denied_socket", `Refused the socket ${excerpt(path)}: ${why}.`, path);
  }

  #startProxy(settings: string): Promise<AgentProxy> {
    this.#proxy ??= Promise.try(async () => {
      const configured = /^\s*(?:https[-_]?)?proxy *[=:] *"?(\w+:\/\/[^\s"]+)/im.exec(settings)?.[1];
      if (configured && !usersProxy(this.#upstream, "https")) this.#upstream.all_proxy = configured;
      const proxy = await new AgentProxy(this.#upstream, (host) => this.#objection(host)).listen();
      this.#proxyPort = proxy.port;
      return proxy;
    });
    return this.#proxy;
  }

  async #objection(host: string): Promise<string | undefined> {
    const { workplace, allowed, needs } = this.gate.scope;
    const { network = [], sandbox } = workplace.rules;
    if (this.#onlyBackend) this.#backends.add(host);
    if (this.isOpen || isLoopback(host) || this.#backends.has(host)) return undefined;
    const listed = Array.isArray(network) ? network.flatMap((entry) => hostIn(entry) ?? []) : [];
    const named = [...listed, ...(allowed?.hosts ?? []), ...(needs.hosts ?? []), ...[...this.#fetching].flat()];
    if (named.some((pattern) => covers(pattern, host))) return undefined;
    const why =
      (network === "off" && "network is off") ||
      (sandbox === "read-only" && "a read-only agent reaches only this machine") ||
      (!(await this.#sources.includes(host)) && "the project's packages and code do not come from there");
    if (!why) return undefined;
    const refusal = new Refusal(
      "denied_host",
      `Refused a connection to ${excerpt(host)}: ${why}.`,
      host,
      allowing(host),
    );
    this.gate.report(refusal);
    return refusal.message;
  }

  /** `.netrc` is hidden, since it holds all kinds of logins. Commands get a copy with those for registries. */
  async #copyNetrc(): Promise<string | undefined> {
    const { env, home, projectRoot } = this.gate.scope.workplace;
    const lines: string[] = [];
    for (const { host, machine, login, password } of netrcEntries(env)) {
      secretsOf(projectRoot).learn(secretsInSettings(`password=${password}`));
      if (await this.#sources.isRegistry(host)) lines.push(`machine ${machine} login ${login} password ${password}\n`);
    }
    if (lines.length === 0 || !this.gate.scope.hides(realPath(netrcFile(env)))) return undefined;
    const copy = join(realPath(home.sockets), `${crypto.randomUUID()}.netrc`);
    writeFileSync(copy, lines.join(""), { mode: 0o600 });
    return copy;
  }
}
