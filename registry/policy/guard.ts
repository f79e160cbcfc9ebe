import { basename, dirname, join } from "node:path";
import { paced } from "../workspace/pace.ts";
import { configFiles, reservedPaths } from "./bounds.ts";
import type { WritePlan } from "./contract.ts";
import type { Outputs } from "./ignored.ts";
import type { Change } from "./inventory.ts";
import { type Folder, newFolder, survey } from "./layout.ts";
import { exposedFolders, narrow } from "./narrow.ts";
import { ancestors, entriesOf, look, realPath, shown } from "./paths.ts";
import { holdPlace, leavePlace } from "./placeholder.ts";
import { Repairs } from "./repairs.ts";
import { accessUnder } from "./sandbox.ts";
import type { Scope } from "./scope.ts";

/** How a command is confined: by a plan of its own, by the one made for its conversation, or not at all. */
export type Cover = "own plan" | "standing plan" | "none";

const MOST_NAMED = 10;
const MOST_STRAYS = 2000;

/** Keeps one agent's commands to its scope: with mounts where they reach, and by comparing afterwards elsewhere. */
export class Guard {
  /** What this turn's commands wrote outside the scope, and was left there. */
  readonly strays = new Set<string>();
  readonly #scope: Scope;
  #layout: { top: Folder; outputs: Outputs } | undefined;
  /** The narrowing that holds while the tree's shape stays the same. */
  #narrowed: { shape: number; mounts: Omit<WritePlan, "hidden">; exposed: Map<Cover, string[]> } | undefined;
  #standing: { plan: WritePlan; births: Map<string, string> } | undefined;

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  startTurn(): void {
    this.strays.clear();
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
    const plan = await this.#plan(-1);
    this.#standing = { plan, births: new Map(plan.readOnly.map((path) => [path, birthOf(path)])) };
    return plan;
  }

  async #plan(shape: number): Promise<WritePlan> {
    const scope = this.#scope;
    await scope.refresh();
    const bounds = scope.bounds();
    if (!scope.match) return bounds;
    if (this.#layout?.outputs !== scope.outputs) {
      this.#layout = { top: newFolder(scope.setting.root, scope.match, scope), outputs: scope.outputs };
      this.#narrowed = undefined;
    }
    const { top } = this.#layout;
    if (this.#narrowed?.shape !== shape) {
      await survey(top, scope);
      this.#narrowed = { shape, mounts: narrow(top, this.strays), exposed: new Map() };
    }
    const { writable, readOnly } = this.#narrowed.mounts;
    const access = accessUnder(bounds);
    return {
      writable: [...bounds.writable, ...writable.filter((path) => access(path) === "writable")],
      readOnly: [...bounds.readOnly, ...readOnly],
      hidden: bounds.hidden,
    };
  }

  /** A mount goes with its file, so in a standing plan it no longer covers one that an editor has replaced. */
  #standingNow(): WritePlan | undefined {
    if (!this.#standing) return undefined;
    const { plan, births } = this.#standing;
    return { ...plan, readOnly: plan.readOnly.filter((path) => births.get(path) === birthOf(path)) };
  }

  /** Call just before a command runs, and `finish` when it has ended. That gives what went wrong, in words. */
  async begin(cover: Cover): Promise<{ plan?: WritePlan; finish(): Promise<string | undefined> }> {
    const { setting, match } = this.#scope;
    const { sandbox } = setting.rules;
    const finish = async (): Promise<undefined> => {};
    if (sandbox === "full-access" && !match) return { finish };
    if (sandbox === "read-only") return { plan: cover === "own plan" ? this.#scope.bounds() : undefined, finish };
    if (cover === "own plan" && setting.root === setting.projectRoot) holdPlace(join(setting.root, ".claude"), this);

    const real = (path: string): string => join(realPath(dirname(path)), basename(path));
    const singles = sandbox === "full-access" ? [] : [...reservedPaths(setting), ...configFiles(setting).map(real)];
    const repairs = Repairs.of(setting);
    let plan: WritePlan | undefined;
    const window = await repairs.open(async () => {
      const fresh = await this.#plan(repairs.shape);
      plan = { "own plan": fresh, "standing plan": this.#standingNow(), none: undefined }[cover];
      const top = this.#layout?.top;
      if (cover === "standing plan") this.#narrowed?.exposed.delete(cover);
      const folders = top && this.#narrowed?.exposed.getOrInsertComputed(cover, () => exposedFolders(top, plan));
      return { folders: folders ?? [], singles };
    });
    return {
      plan,
      finish: async () => {
        const strays: string[] = [];
        const choose = (changes: Change[]): Promise<Change[]> => this.#judge(changes, new Set(singles), plan, strays);
        const { restored, failed, kept } = await Repairs.of(setting).close(window, choose);
        for (const path of [...strays, ...failed]) this.strays.add(path);
        if (strays.length > 0) this.#narrowed = undefined;
        const sentences = [
          this.#naming("Changed outside your scope while the command ran, and put back", restored),
          kept && `What was replaced is kept in ${kept}.`,
          this.#naming("Changed outside your scope, and could not be put back", failed),
          this.#naming("Written outside your scope while the command ran; undo what was your doing", strays),
        ];
        return sentences.filter(Boolean).join(" ") || undefined;
      },
    };
  }

  /** Gives the changes to undo, and adds to `strays` those to report and leave. */
  async #judge(
    changes: Change[],
    singles: Set<string>,
    plan: WritePlan | undefined,
    strays: string[],
  ): Promise<Change[]> {
    const access = plan && accessUnder(plan);
    const undo: Change[] = [];
    await this.#scope.refresh();
    await paced(changes, (change) => {
      const { path, before, after } = change;
      // What the command could not reach was changed by someone else.
      if ((!before && !after) || (access && access(path) !== "writable")) return;
      if (singles.has(path)) {
        // Sandboxes leave empty placeholders under these names.
        const isEmpty = (): boolean => (after?.isFolder ? entriesOf(path).length === 0 : after?.size === 0);
        if (before ? !before.isFolder : !isEmpty()) undo.push(change);
      } else if (!this.#scope.match || !this.#scope.objection(path, (before ?? after)?.isFolder)) {
        // It is the agent's to change.
      } else if (before && plan) undo.push(change);
      else if (after?.isFolder) for (const file of this.#straysIn(path)) strays.push(file);
      else if (!before?.isFolder) strays.push(path);
    });
    // A folder that held only the agent's own files was its to remove.
    const needed = new Set(undo.flatMap(({ path, before }) => (before?.isFolder ? [] : ancestors(path))));
    return undo.filter(({ path, before }) => !before?.isFolder || needed.has(path));
  }

  #straysIn(top: string): string[] {
    const found: string[] = [];
    const folders = [top];
    for (const folder of folders) {
      if (found.length + folders.length > MOST_STRAYS) break;
      this.strays.add(folder);
      for (const entry of entriesOf(folder)) {
        const path = join(folder, entry.name);
        if (this.#scope.objection(path, entry.isDirectory())) (entry.isDirectory() ? folders : found).push(path);
      }
    }
    return found;
  }

  #naming(what: string, paths: string[]): string | undefined {
    if (paths.length === 0) return undefined;
    const names = paths.toSorted().slice(0, MOST_NAMED);
    const more = paths.length > MOST_NAMED ? ` and ${paths.length - MOST_NAMED} more` : "";
    return `${what}: ${names.map((path) => shown(path, this.#scope.setting.cwd)).join(", ")}${more}.`;
  }
}

function birthOf(path: string): string {
  const stats = look(path);
  return `${stats?.ino} ${stats?.birthtimeMs}`;
}
