import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { Home } from "../registry/schemas/home.ts";

/** A socket's path may hold 104 bytes on macOS, and the longest name in the folder takes ten. */
const LONGEST_SOCKET_FOLDER = 90;

export function findHome(env: NodeJS.ProcessEnv = process.env): Home {
  const stateHome = env.XDG_STATE_HOME || join(env.HOME || homedir(), ".local", "state");
  const root = resolve(env.DELEG8_HOME || join(stateHome, "deleg8"));
  const run = join(root, "run");
  const short = `/tmp/deleg8-${process.getuid?.()}-${Bun.hash(root).toString(36)}`;
  return {
    root,
    state: join(root, "state"),
    sockets: Buffer.byteLength(run) <= LONGEST_SOCKET_FOLDER ? run : short,
    worktrees: join(root, "worktrees"),
    snapshots: join(root, "snapshots"),
    backends: join(root, "backends"),
  };
}

export function controlSocket(home: Home): string {
  return join(home.sockets, "control");
}

export function logFile(home: Home): string {
  return join(home.state, "daemon.log");
}
