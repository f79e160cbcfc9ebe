/** Where one daemon keeps its files. Every path is absolute. */
export interface Home {
  /** Holds all but `sockets`. No agent may write here, outside its own worktree. */
  root: string;
  /** The store and the log. Hidden from agents. */
  state: string;
  /** The control socket and the shims' sockets. Hidden from agents. */
  sockets: string;
  /** What files held before agents changed them. It lies in `state`, since it may hold secrets. */
  content: string;
  worktrees: string;
  /** Files that backends need at their start, one folder each. */
  backends: string;
}

/** All that deleg8 keeps in `state` under a fixed name, which `uninstall` may therefore delete. */
export const STATE_NAMES = [
  ...["store.sqlite", "daemon.lock", "daemon.log", "daemon.tag", "daemon.id"],
  ...["outages.json", "trusted.json", "line-counts.json", "homes", "trash"],
] as const;

export function inState(home: Home, name: (typeof STATE_NAMES)[number]): string {
  return `${home.state}/${name}`;
}

export function storeFile(home: Home): string {
  return inState(home, "store.sqlite");
}

/** Holds the files that were set aside for an agent, for as long as its journal is kept. */
export function asideFolder(home: Home, key: string): string {
  return `${home.root}/aside/${key}`;
}

/** Holds an agent's private home, for as long as its journal is kept. */
export function privateFolder(home: Home, key: string): string {
  return `${inState(home, "homes")}/${key}`;
}

export type Env = Record<string, string>;
