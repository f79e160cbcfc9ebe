import { chmodSync, existsSync, lstatSync, mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { messageOf, Refusal } from "../registry/refusal.ts";
import { type Home, inState } from "../registry/schemas/home.ts";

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
    content: join(root, "state", "content"),
    sockets: Buffer.byteLength(run) <= LONGEST_SOCKET_FOLDER ? run : short,
    worktrees: join(root, "worktrees"),
    backends: join(root, "backends"),
  };
}

/** The folder whose project a front end is for. */
export function projectFolder(otherwise?: string): string {
  return process.env.DELEG8_CWD || otherwise || ".";
}

/** Makes the folders, open to their user alone. The root may be one that the user chose, so its mode is left. */
export function makeHome(home: Home): void {
  try {
    for (const folder of Object.values(home)) {
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      if (folder !== home.root) chmodSync(folder, 0o700);
    }
  } catch (error) {
    throw new Refusal("disk", `${messageOf(error)}. Set DELEG8_HOME to a folder that you can write to.`);
  }
}

/** Refuses a folder that someone else has made, as anyone could in /tmp: callers send their environment there. */
export function controlSocket(home: Home): string {
  const folder = existsSync(home.sockets) && lstatSync(home.sockets);
  if (folder && (!folder.isDirectory() || folder.uid !== process.getuid?.())) {
    throw new Refusal(
      "disk",
      `${home.sockets} is not a folder of yours. Remove it, or set another DELEG8_HOME.`,
      home.sockets,
    );
  }
  return join(home.sockets, "control");
}

export function logFile(home: Home): string {
  return inState(home, "daemon.log");
}
