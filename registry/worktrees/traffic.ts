import { type Path, toText } from "../git/paths.ts";
import { log } from "../log.ts";
import { messageOf } from "../refusal.ts";
import { type Call, type Sight, sight } from "./attribution.ts";
import type { MayWrite } from "./contract.ts";
import { Disk } from "./disk.ts";
import type { Tree } from "./tree.ts";

/** A call as all the turns in a tree hear of it. */
export interface Notice extends Omit<Call, "own"> {
  /** The agent's key. Absent for `undo` and `merge`, whose writes are no turn's work. */
  key?: string;
  mayWrite?: MayWrite;
}

interface Traffic {
  listeners: Set<(notice: Notice) => void>;
  running: Set<Notice>;
}

const trees = new Map<string, Traffic>();

/** Applies `change` to a tree's traffic, which is kept only while there is any. */
function update(root: string, change: (traffic: Traffic) => void): void {
  const traffic = trees.getOrInsert(root, { listeners: new Set(), running: new Set() });
  change(traffic);
  if (traffic.listeners.size + traffic.running.size === 0) trees.delete(root);
}

/** Tells `listener` of the calls that are running in a tree, and of each later start and end, until told to stop. */
export function listen(root: string, listener: (notice: Notice) => void): () => void {
  update(root, ({ listeners, running }) => {
    listeners.add(listener);
    for (const notice of running) listener(notice);
  });
  return () => update(root, ({ listeners }) => listeners.delete(listener));
}

/** Announces a call's start, and gives the function that announces its end. */
export function announce(root: string, about: Omit<Notice, "id" | "time">): (sights?: Sight[]) => void {
  const start = { ...about, id: crypto.randomUUID(), time: Date.now() };
  update(root, ({ listeners, running }) => {
    running.add(start);
    for (const listener of listeners) listener(start);
  });
  return (sights) =>
    update(root, ({ listeners, running }) => {
      if (!running.delete(start)) return;
      for (const listener of listeners) listener({ ...start, time: Date.now(), sights });
    });
}

/** Looks at files before it returns, and saves them in the background. */
export class Witness {
  readonly #saving: Promise<unknown>[] = [];
  readonly #tree: Tree;

  constructor(tree: Tree) {
    this.#tree = tree;
  }

  readonly see = (path: Path): Sight => {
    const disk = new Disk(this.#tree.root);
    const { version, saved } = this.#tree.vault.capture(disk, path);
    if (saved) this.#saving.push(saved);
    saved?.catch((error) => log(`Could not save a copy of ${toText(path)}: ${messageOf(error)}`));
    return sight(disk, path, version);
  };

  saved(): Promise<unknown> {
    return Promise.all(this.#saving);
  }
}
