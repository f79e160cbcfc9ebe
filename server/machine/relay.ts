import { existsSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createMessageConnection, ResponseError } from "vscode-jsonrpc/node";
import { fullPath } from "../../registry/config/programs.ts";
import { packConversation, unpackConversation } from "../../registry/machines/conversations.ts";
import { HostedFiles } from "../../registry/machines/hosted-files.ts";
import {
  type Address,
  type Answer,
  type HostedUpdate,
  type Requests,
  SILENCE_MS,
} from "../../registry/machines/protocol.ts";
import { serially } from "../../registry/pace.ts";
import { messageOf, problemOf } from "../../registry/refusal.ts";
import type { Env } from "../../registry/schemas/home.ts";
import { removeFolder } from "../../registry/worktrees/folders.ts";
import type { InputOf } from "../catalog.ts";
import { Client } from "../client/client.ts";
import { reach } from "../client/connect.ts";
import { findHome } from "../home.ts";
import { REFUSED, stop } from "../protocol.ts";

type Handlers = { [Method in keyof Requests]: (request: Requests[Method]) => Answer<Method> | Promise<Answer<Method>> };

/** Serves another machine's daemon on stdio, as a client of the daemon here. Turns go on when it ends. */
export function relay(top: string): void {
  Object.assign(process.env, { DELEG8_HOME: join(top, "home"), DELEG8_CWD: "", PATH: fullPath(process.env as Env) });
  const files = new HostedFiles(top, process.env as Env);
  const rpc = createMessageConnection(process.stdin, process.stdout);
  const clients = new Map<string, Client>();
  const newClient = (folder: string): Client => {
    // Release 0.2.0 left a config here, whose daily_budget would still hold.
    rmSync(join(folder, ".claude"), { recursive: true, force: true });
    return new Client({ whole: true, folder });
  };
  const hosted = <Result>(
    action: InputOf<"hosted">["action"],
    request: Address & Record<string, unknown>,
  ): Promise<Result> =>
    clients
      .getOrInsertComputed(files.project(request), newClient)
      .call("hosted", { action, ...request }) as Promise<Result>;

  let stay: Requests["hello"] | undefined;
  /** A pod's main process reads this. It is always written ahead, since the relay may be killed at any moment. */
  const stayFor = (leastMs: number): void => {
    if (!stay) return;
    const ms = Math.max(leastMs, stay.idleMs, files.hasUnfetched ? stay.keepMs : 0);
    const file = join(top, "stay-until");
    writeFileSync(`${file}.${process.pid}`, `${Math.ceil((Date.now() + ms) / 1000)}`);
    renameSync(`${file}.${process.pid}`, file);
  };
  const leave = (): void => {
    stayFor(0);
    process.exit();
  };
  // A machine that falls asleep does not close its connections.
  const silence = setTimeout(() => process.exit(), 2 * SILENCE_MS);
  process.stdin.on("data", () => silence.refresh()).on("end", leave);
  process.stdout.on("error", leave);

  const handlers: Handlers = {
    hello(request) {
      stay = request;
      stayFor(SILENCE_MS);
      return files.agents();
    },
    ping: () => stayFor(SILENCE_MS),
    place: (placing) => serially(placing.key, () => files.place(placing)),
    put: ({ at, base64, ...address }) => files.put(address, at, base64),
    async turn({ conversation, ...order }) {
      const { project, key, id, fetched, spec, limits } = order;
      if (!existsSync(files.index(order))) return null;
      files.setUnfetched(order, id);
      stayFor(SILENCE_MS);
      const env = { ...(process.env as Env), ...order.env };
      if (conversation) unpackConversation(spec.backend, conversation, env);
      let { since } = order;
      let next = await hosted<HostedUpdate>("start", { ...order, tree: files.tree(order) });
      while (!next.ending || !next.fetched) {
        await rpc.sendNotification("update", { key, ...next });
        since = next.frames.at(-1)?.seq ?? since;
        next = await hosted("follow", { project, key, id, since, fetched, limits, shown: { ...next, frames: [] } });
      }
      const { written = [], ending, fetched: now, ...update } = next;
      const { session } = update.agent;
      const packed = order.saveConversation ? packConversation(update.spec.backend, session, env) : undefined;
      return { ...update, ending, fetched: now, files: await files.changed(order, written), conversation: packed };
    },
    late: async (request) => files.changed(request, (await hosted<HostedUpdate>("late", { ...request })).written ?? []),
    read: ({ path, at, ...address }) => files.read(address, path, at),
    fetched(address) {
      files.setFetched(address, address.id);
      stayFor(SILENCE_MS);
    },
    steer: (request) => hosted("steer", { ...request }),
    stop: (request) => hosted("stop", { ...request }),
    budget: (request) => hosted("budget", { ...request }),
    async remove(address) {
      await files.init(address);
      await hosted("remove", { ...address });
      await serially(address.key, () => files.remove(address));
    },
    async doctor({ env }) {
      const address = { project: "doctor", key: "" };
      await files.init(address);
      return hosted("doctor", { ...address, env });
    },
    async uninstall() {
      stay = undefined;
      const home = findHome();
      const daemon = await reach(home);
      const ended = new Promise((done) => (daemon ? daemon.onDispose(done) : done(undefined)));
      await daemon?.sendRequest(stop, { force: true }).catch(() => {});
      await ended;
      for (const folder of [home.sockets, top]) await removeFolder(folder);
    },
  };
  rpc.onRequest((method, request) =>
    Promise.try(handlers[method as keyof Requests] as (request: unknown) => unknown, request).catch((error) => {
      throw new ResponseError(REFUSED, messageOf(error), problemOf(error));
    }),
  );
  rpc.listen();
}
