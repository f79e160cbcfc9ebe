import { once } from "node:events";
import { mkdir } from "node:fs/promises";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { Readable } from "node:stream";
import { type Child, startProcess } from "../../processes/start.ts";
import { messageOf, Refusal } from "../../refusal.ts";
import { atMost } from "../../waiting.ts";
import type { BackendEvent, Launch } from "../contract.ts";
import { ModelUnavailable } from "../failures.ts";
import { readMessages } from "../json-lines.ts";
import { withDirectLoopback } from "../loopback.ts";
import { SharedProcess } from "../peer.ts";
import { BUN_SETTINGS, type ShimMethods } from "./protocol.ts";
import { EventMessage, ShimQuestion } from "./questions.ts";

const START_MS = 120_000;
/** The shim connects before omp says that it is ready, but the daemon may learn of the two in either order. */
const CONNECT_MS = 1000;
export const LOG_IN = "Run `omp` and `/login`, or set a provider's API key in your environment.";

const ARGUMENTS = [
  ...["--mode", "rpc", "--config", join(import.meta.dir, "settings.yml"), "--approval-mode", "yolo", "--allow-home"],
  // Unlike `-e`, this loads no other extension or hook, and omp exits if it fails to load.
  ...["--trusted-extension", join(import.meta.dir, "shim", "extension.ts")],
  // These are for omp's own session, which is never prompted. The shim makes one for each conversation.
  ...["--no-session", "--no-tools", "--no-lsp", "--no-skills", "--no-rules"],
];

/** Gets what the process sends about one conversation. */
export interface OmpListener {
  answer(question: ShimQuestion): Promise<object>;
  emit(event: BackendEvent): void;
  exited(reason: string): void;
}

/** `omp --mode rpc` with the shim in it, which holds every conversation of one caller. */
export class OmpHost extends SharedProcess<OmpListener> {
  static async start(launch: Launch): Promise<OmpHost> {
    // In a project, omp would load its settings and extensions, and Bun its `.env` and `bunfig.toml`.
    const neutral = join(launch.home.backends, "omp");
    await mkdir(neutral, { recursive: true, mode: 0o700 });
    const address = join(launch.home.sockets, `o${crypto.randomUUID().slice(0, 8)}`);
    const env = { ...BUN_SETTINGS, ...withDirectLoopback(launch.env), DELEG8_GATE: address };
    const server = createServer().listen(address);
    let child: Child | undefined;
    using _overdue = setTimeout(() => child?.end(), START_MS);
    try {
      await once(server, "listening");
      child = startProcess([...launch.command, ...ARGUMENTS], neutral, env);
      const host = new OmpHost(child, await shimOf(child, once(server, "connection")));
      await host.request("ping", {});
      host.ping = ["ping", {}];
      return host;
    } catch (error) {
      await child?.end();
      if (/No models available|Set an API key/.test(messageOf(error))) {
        throw new ModelUnavailable(`omp has no model that it can use. ${LOG_IN}`);
      }
      // Bun prints the minified code round an error before the error itself.
      const reason = /^error: .*/m.exec(messageOf(error))?.[0] ?? messageOf(error);
      throw new Refusal("backend_failed", `omp did not start: ${reason}\nRun \`deleg8 doctor\`.`);
    } finally {
      // This removes the socket's file, so nothing that an agent starts can connect.
      server.close();
    }
  }

  private constructor(child: Child, socket: Socket) {
    const stdout = Readable.toWeb(socket) as unknown as Child["stdout"];
    const overSocket: Child = { ...child, stdout, write: (data) => socket.writable && socket.write(data) };
    super("omp", overSocket, {
      notified: (_, params) => {
        const { conversation, event } = EventMessage.parse(params);
        this.listeners.get(conversation)?.emit(event);
      },
      asked: (method, params) => {
        const question = ShimQuestion.parse({ ...Object(params), method });
        const listener = this.listeners.get(question.conversation);
        if (!listener) throw new Error("This conversation is closed.");
        return listener.answer(question);
      },
    });
  }

  request<Method extends keyof ShimMethods>(
    method: Method,
    params: Parameters<ShimMethods[Method]>[0],
  ): ReturnType<ShimMethods[Method]> {
    return this.ask(method, params) as ReturnType<ShimMethods[Method]>;
  }
}

/** Waits for the shim to connect. It goes on reading omp's own messages, so that their pipe never fills. */
function shimOf(child: Child, connection: Promise<Socket[]>): Promise<Socket> {
  const { promise, resolve, reject } = Promise.withResolvers<Socket>();
  connection.then(([socket]) => resolve(socket as Socket), reject);
  child.exited.then((reason) => reject(new Error(reason)), reject);
  (async () => {
    for await (const message of readMessages(child)) {
      if (Object(message).type !== "ready" || (await atMost(CONNECT_MS, connection))) continue;
      reject(new Error("deleg8's gate did not load, so nothing was run."));
    }
  })().catch(reject);
  return promise;
}
