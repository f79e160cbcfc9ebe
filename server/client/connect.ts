import { once } from "node:events";
import { createConnection, type Socket } from "node:net";
import {
  createMessageConnection,
  type MessageConnection,
  SocketMessageReader,
  SocketMessageWriter,
} from "vscode-jsonrpc/node";
import { Refusal } from "../../registry/refusal.ts";
import type { Home } from "../../registry/schemas/home.ts";
import { controlSocket, logFile } from "../home.ts";
import type { Release } from "../protocol.ts";

const START_MS = 60_000;
/** While another daemon is starting or leaving, the socket is tried this many times before a daemon is started again. */
const TRIES = 25;
const TRY_MS = 20;
/** Agents run in their callers' environments, so the daemon gets none of its starter's keys. */
const INHERITED = ["HOME", "PATH", "TZ", "TMPDIR", "DELEG8_LINGER_MS"];

export type Connection = MessageConnection & { socket: Socket };

/** The caller still has to `listen`. */
export function overSocket(socket: Socket): MessageConnection {
  const reader = new SocketMessageReader(socket);
  // Otherwise a message that is cut short leaves a timer that fires for ever.
  reader.partialMessageTimeout = 0;
  const connection = createMessageConnection(reader, new SocketMessageWriter(socket));
  // Pending requests hang until the connection is disposed. Messages that have arrived are handled first.
  socket.on("error", () => {}).on("close", () => setTimeout(() => connection.dispose(), 10));
  return connection;
}

/** A connection to the daemon that is running, if one is. */
export async function reach(home: Home): Promise<Connection | undefined> {
  const socket = createConnection(controlSocket(home));
  try {
    await once(socket, "connect");
  } catch {
    return undefined;
  }
  const connection = overSocket(socket);
  connection.listen();
  return Object.assign(connection, { socket });
}

async function startDaemon(home: Home, { command }: Release, startersEnv: NodeJS.ProcessEnv): Promise<void> {
  const env = {
    ...Object.fromEntries(INHERITED.map((name) => [name, startersEnv[name]])),
    DELEG8_HOME: home.root,
    BUN_GC_TIMER_DISABLE: "1",
  };
  const daemon = Bun.spawn(command, { cwd: "/", env, stdio: ["ignore", "pipe", "pipe"], detached: true });
  daemon.unref();
  const reader = daemon.stdout.getReader();
  const report = new TextDecoder().decode((await reader.read()).value).trim();
  // One that was killed while it started has said nothing, and the next may fare better.
  const problem = report || (await new Response(daemon.stderr).text()).trim();
  await Promise.all([reader.cancel(), report && daemon.stderr.cancel()]);
  if (problem && problem !== "ready" && problem !== "taken")
    throw new Refusal("no_daemon", `The daemon could not start. ${problem}`);
}

/** A connection to the daemon, which is started from `release` if none is running. */
export async function connect(home: Home, release: Release, env: NodeJS.ProcessEnv = process.env): Promise<Connection> {
  for (let tries = 0, deadline = Date.now() + START_MS; Date.now() < deadline; tries++) {
    const connection = await reach(home);
    if (connection) return connection;
    await (tries % TRIES === 0 ? startDaemon(home, release, env) : Bun.sleep(TRY_MS));
  }
  throw new Refusal("no_daemon", `The daemon did not answer within ${START_MS / 1000} s. See ${logFile(home)}.`);
}
