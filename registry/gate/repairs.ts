import { rmSync } from "node:fs";
import { rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { look } from "../files.ts";
import { toText } from "../git/paths.ts";
import { log } from "../log.ts";
import { paced, serially } from "../pace.ts";
import { ancestors, shown } from "../paths.ts";
import { messageOf } from "../refusal.ts";
import { tickOf } from "../worktrees/disk.ts";
import { listen, type Notice } from "../worktrees/traffic.ts";
import type { Setting } from "./bounds.ts";
import { Copies, type Entry, isFile } from "./copies.ts";
import { type Change, Inventory } from "./inventory.ts";
import { duplicate, keptFolder, putBack, type Repaired } from "./put-back.ts";

/** Reading a large tree takes long enough that it is kept between turns. */
const KEPT_MS = 300_000;

/** What changed while one command ran, and that no agent's call was entitled to change. */
type Window = Map<string, Change>;

interface Call {
  since: number;
  ended: boolean;
  mayWrite(path: string): boolean;
}

const all = new Map<string, Repairs>();
process.once("exit", () => {
  for (const folder of all.keys()) rmSync(folder, { recursive: true, force: true });
});

/** Notices and undoes what commands do where mounts do not reach. The agents in one tree share it. */
export class Repairs {
  /** New files that an agent was told to remove. One may have been the user's, so it is kept when it goes. */
  readonly strays = new Set<string>();
  readonly #setting: Setting;
  readonly #folder: string;
  readonly #inventory: Inventory;
  readonly #windows = new Set<Window>();
  readonly #calls = new Map<string, Call>();
  /** Versions that only an open window can still need. */
  #outdated: Entry[] = [];
  #copies: Copies | undefined;
  #stopListening: (() => void) | undefined;
  #expiry: Timer | undefined;
  #lookAsked = false;

  static of(setting: Setting): Repairs {
    const folder = join(setting.home.root, "copies", Bun.hash(setting.root).toString(36));
    const repairs = all.getOrInsertComputed(folder, () => new Repairs(setting, folder));
    clearTimeout(repairs.#expiry);
    repairs.#expiry = setTimeout(() => repairs.#expire(), KEPT_MS).unref();
    return repairs;
  }

  private constructor(setting: Setting, folder: string) {
    this.#setting = setting;
    this.#folder = folder;
    this.#inventory = new Inventory(join(folder, "fences"));
    this.#later(() => rm(folder, { recursive: true, force: true }));
  }

  get shape(): number {
    return this.#inventory.shape;
  }

  #later(task: () => Promise<unknown>): void {
    serially(this.#folder, task).catch((error) => log(`Following ${this.#setting.root}: ${messageOf(error)}`));
  }

  #expire(): void {
    if (this.#windows.size > 0) return void this.#expiry?.refresh();
    all.delete(this.#folder);
    this.#inventory.close();
    this.#later(() => rm(this.#folder, { recursive: true, force: true }));
  }

  get #store(): Copies {
    this.#copies ??= new Copies(this.#setting.root, this.#folder, this.#setting.env);
    return this.#copies;
  }

  /** `choose` is asked, once all is up to date, for the folders and single paths that the command could change. */
  open(choose: () => Promise<{ folders: string[]; singles: string[] }>): Promise<Window> {
    return serially(this.#folder, async () => {
      await this.#look();
      // A folder that is followed for the first time may have gained others since the choice was made.
      for (let shape = -1; shape !== this.shape; ) {
        shape = this.shape;
        const { folders, singles } = await choose();
        await this.#save(await this.#inventory.add(folders, singles));
      }
      const window: Window = new Map();
      this.#windows.add(window);
      this.#stopListening ??= listen(this.#setting.root, (notice) => this.#hear(notice));
      return window;
    });
  }

  /** `choose` is asked which of the window's changes to undo. */
  close(window: Window, choose: (changes: Change[]) => Promise<Change[]>): Promise<Repaired> {
    return serially(this.#folder, async () => {
      try {
        await this.#look();
        return await this.#putBack(await choose([...window.values()]));
      } finally {
        this.#windows.delete(window);
        if (this.#windows.size === 0) {
          this.#stopListening?.();
          this.#stopListening = undefined;
          this.#calls.clear();
          await this.#copies?.drop(this.#outdated.splice(0));
        }
      }
    });
  }

  /** A look at the end of each call keeps that call's own writes apart from those that come after it. */
  #hear({ id, time, sights, mayWrite }: Notice): void {
    const call = this.#calls.get(id);
    if (!call) {
      const named = new Set(sights?.flatMap(({ path }) => ancestors(`/${toText(path)}/.`)));
      const entitled = (path: string): boolean => named.has(`/${path}`) || Boolean(mayWrite?.(path));
      this.#calls.set(id, { since: time, ended: false, mayWrite: entitled });
      return;
    }
    call.ended = true;
    if (this.#lookAsked) return;
    this.#lookAsked = true;
    this.#later(async () => {
      this.#lookAsked = false;
      if (this.#windows.size > 0) await this.#look();
    });
  }

  async #save(changes: Change[]): Promise<void> {
    const files = changes.flatMap(({ path, after }): [string, Entry][] =>
      after && isFile(after) ? [[path, after]] : [],
    );
    if (files.length > 0) await this.#store.save(files);
  }

  #entitled({ path, after }: Change): boolean {
    const { root } = this.#setting;
    if (!path.startsWith(`${root}/`)) return false;
    const changed = look(after ? path : dirname(path))?.ctimeMs ?? Date.now();
    const local = path.slice(root.length + 1);
    return this.#calls.values().some((call) => call.since - tickOf(changed) <= changed && call.mayWrite(local));
  }

  /** `repaired` are the paths that were just put back, which is no command's doing. */
  async #look(repaired?: Set<string>): Promise<void> {
    const over = [...this.#calls].filter(([, call]) => call.ended);
    const changes = await this.#inventory.changes();
    await paced(changes, (change) => {
      const { path, before, after } = change;
      if (before?.copy) this.#outdated.push(before);
      const innocent = this.#windows.size === 0 || repaired?.has(path) || this.#entitled(change);
      for (const window of this.#windows) {
        if (innocent) window.delete(path);
        else window.set(path, { ...(window.get(path) ?? change), after });
      }
    });
    for (const [id] of over) this.#calls.delete(id);
    await this.#save(changes);
    const { home, root } = this.#setting;
    for (const { path, before } of changes) {
      if (!before?.copy || !this.strays.delete(path)) continue;
      await duplicate(before.copy, join(keptFolder(home), shown(path, root)));
    }
  }

  async #putBack(changes: Change[]): Promise<Repaired> {
    if (changes.length === 0) return { restored: [], failed: [] };
    const repaired = await putBack(changes, this.#store, this.#setting);
    await this.#look(new Set(changes.map(({ path }) => path)));
    return repaired;
  }
}
