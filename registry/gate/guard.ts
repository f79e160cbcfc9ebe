import { basename, dirname, join, resolve } from "node:path";
import { look } from "../files.ts";
import { ancestors, realPath } from "../paths.ts";
import { accessUnder } from "../sandbox/wrapper.ts";
import { configFiles, reservedPaths } from "./bounds.ts";
import type { Spelling } from "./commands.ts";
import type { WritePlan } from "./contract.ts";
import { assess, type Damage, describeDamage } from "./damage.ts";
import type { Outputs } from "./ignored.ts";
import { type Folder, newFolder, survey } from "./layout.ts";
import { exposedFolders, narrow } from "./narrow.ts";
import { holdPlace, leavePlace } from "./placeholder.ts";
import { followHead } from "./reflog.ts";
import { Repairs } from "./repairs.ts";
import type { Scope } from "./scope.ts";

/** How a command is confined: by a plan of its own, by the one made for its conversation, or not at all. */
type Cover = "own plan" | "standing plan" | "none";

/** How `own` narrows the plan, for as long as the tree's shape stays the same. */
interface Narrowed {
  shape: number;
  top: Folder;
  mounts: Omit<WritePlan, "hidden">;
  exposed: Map<Cover, string[]>;
}

const MOST_WORDS = 30;

/** Keeps one agent's commands to its scope: with mounts where they reach, and by comparing afterwards elsewhere. */
export class Guard {
  /** What this turn's commands wrote outside the scope, and was left there for them to remove. */
  readonly strays = new Map<string, true | "perhaps">();
  /** Folders that stay without a mount for this turn, because a command wants to make output in them. */
  readonly #opened = new Set<string>();
  readonly #scope: Scope;
  #layout: { top: Folder; outputs: Outputs } | undefined;
  #narrowed: Narrowed | undefined;
  #standing: { plan: WritePlan; births: Map<string, string> } | undefined;

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  startTurn(): void {
    this.#scope.forget();
    this.strays.clear();
    this.#opened.clear();
    this.#narrowed = undefined;
  }

  endTurn(): void {
    leavePlace(join(this.#scope.setting.root, ".claude"), this);
  }

  /** A file tool can make an owned file in a folder that has so far been closed to commands. */
  willWrite(paths: string[]): void {
    const mounts = this.#narrowed?.mounts;
    const access = mounts && accessUnder({ ...mounts, writable: ["/", ...mounts.writable], hidden: [] });
    if (access && paths.some((path) => access(path) !== "writable")) this.#narrowed = undefined;
  }

  async standingPlan(): Promise<WritePlan> {
    this.#narrowed = undefined;
    const { plan } = await this.#plan(-1);
    this.#standing = { plan, births: new Map(plan.readOnly.map((path) => [path, birthOf(path)])) };
    return plan;
  }

  async #plan(shape: number): Promise<{ plan: WritePlan; narrowed?: Narrowed }> {
    const scope = this.#scope;
    await scope.refresh();
    const bounds = scope.bounds();
    if (!scope.match) return { plan: bounds };
    if (this.#layout?.outputs !== scope.outputs) {
      this.#layout = { top: newFolder(scope.setting.root, scope.match, scope), outputs: scope.outputs };
      this.#narrowed = undefined;
    }
    const { top } = this.#layout;
    if (this.#narrowed?.shape !== shape) {
      await survey(top, scope);
      this.#narrowed = { shape, top, mounts: narrow(top, this.#opened.union(this.strays)), exposed: new Map() };
    }
    const { writable, readOnly } = this.#narrowed.mounts;
    const access = accessUnder(bounds);
    const plan = {
      writable: [...bounds.writable, ...writable.filter((path) => access(path) === "writable")],
      readOnly: [...bounds.readOnly, ...readOnly],
      hidden: bounds.hidden,
    };
    return { plan, narrowed: this.#narrowed };
  }

  /** A mount goes with its file, so in a standing plan it no longer covers one that an editor has replaced. */
  #standingNow(): WritePlan | undefined {
    if (!this.#standing) return undefined;
    const { plan, births } = this.#standing;
    return { ...plan, readOnly: plan.readOnly.filter((path) => births.get(path) === birthOf(path)) };
  }

  /** A command that names an output folder which is not there yet must be able to make it. */
  #makeRoom(command: Spelling[]): void {
    const { outputs, setting } = this.#scope;
    const lines = command.slice(0, MOST_WORDS).map(({ text }) => text.slice(0, 1000).split(/[ =]/));
    const places = lines.flatMap(([name, folder]) => (name === "cd" && folder ? [resolve(setting.cwd, folder)] : []));
    for (const word of [...new Set(lines.flatMap((words) => words.slice(1)))].slice(0, MOST_WORDS)) {
      for (const place of [setting.cwd, ...places.slice(-2)]) {
        const path = resolve(place, word);
        const parent = outputs.has(path, true) ? [path, ...ancestors(path)].find(look) : undefined;
        if (!parent || parent === setting.root || this.#opened.has(parent) || outputs.has(parent, true)) continue;
        this.#opened.add(parent);
        this.#narrowed = undefined;
      }
    }
  }

  /** The part of `begin` that may be slow and need not come last, so that it can overlap the turn's snapshot. */
  async prepare(command: Spelling[], cover: Cover): Promise<void> {
    const { setting, match } = this.#scope;
    const mayMount = cover === "own plan" && setting.rules.sandbox !== "read-only";
    if (mayMount && setting.root === setting.projectRoot) holdPlace(join(setting.root, ".claude"), this);
    if (!match) return;
    if (mayMount) this.#makeRoom(command);
    if (!this.#narrowed) await this.#plan(Repairs.of(setting).shape);
  }

  /** Call just before a command runs, and `finish` when it has ended. That gives what went wrong, in words. */
  async begin(cover: Cover): Promise<{ plan?: WritePlan; finish?(): Promise<string | undefined> }> {
    const scope = this.#scope;
    const { setting, match } = scope;
    const { sandbox } = setting.rules;
    if (sandbox === "full-access" && !match) return {};
    if (sandbox === "read-only") return cover === "own plan" ? { plan: scope.bounds() } : {};

    const real = (path: string): string => join(realPath(dirname(path)), basename(path));
    const singles = sandbox === "full-access" ? [] : [...reservedPaths(setting), ...configFiles(setting).map(real)];
    const repairs = Repairs.of(setting);
    const checkedOut = followHead(setting);
    let plan: WritePlan | undefined;
    const window = await repairs.open(async () => {
      const { plan: fresh, narrowed } = await this.#plan(repairs.shape);
      plan = { "own plan": fresh, "standing plan": this.#standingNow(), none: undefined }[cover];
      const folders = narrowed?.exposed.getOrInsertComputed(cover, () => exposedFolders(narrowed.top, plan));
      return { folders: folders ?? [], singles };
    });

    const finish = async (): Promise<string | undefined> => {
      let damage: Damage = { undo: [], strays: [], folders: [] };
      const repaired = await repairs.close(window, async (changes) => {
        if (changes.length === 0) return [];
        const users = plan && (await checkedOut());
        damage = await assess(
          changes.filter(({ path }) => !users?.has(path)),
          scope,
          singles,
          plan,
        );
        return damage.undo;
      });
      // Without a sandbox, `undo` is the only way back from a write outside the scope, so it must count.
      for (const path of [...damage.strays, ...damage.folders]) this.strays.set(path, plan ? "perhaps" : true);
      for (const path of repaired.failed) this.strays.set(path, true);
      for (const path of damage.strays) repairs.strays.add(path);
      if (damage.strays.length > 0) this.#narrowed = undefined;
      return describeDamage(repaired, damage.strays, setting.cwd);
    };
    return { plan, finish };
  }
}

function birthOf(path: string): string {
  const stats = look(path);
  return `${stats?.ino} ${stats?.birthtimeMs}`;
}
