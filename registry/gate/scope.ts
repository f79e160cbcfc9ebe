import { isWithin } from "../paths.ts";
import { accessUnder } from "../sandbox/wrapper.ts";
import { currentBounds, fixedBounds, RESERVED, type Setting } from "./bounds.ts";
import type { WritePlan } from "./contract.ts";
import { Match } from "./globs.ts";
import { Outputs } from "./ignored.ts";

/** What one agent may write. Every path is absolute and real. */
export class Scope {
  readonly setting: Setting;
  /** How `own` stands at the top of the tree. Absent if nothing is narrowed. */
  readonly match: Match | undefined;
  #fixed: WritePlan | undefined;
  #outputs: Outputs | undefined;
  #access: ReturnType<typeof accessUnder> | undefined;

  constructor(setting: Setting) {
    this.setting = setting;
    const { own, sandbox } = setting.rules;
    this.match = own && sandbox !== "read-only" ? Match.of(own, setting.cwd, setting.root) : undefined;
  }

  get outputs(): Outputs {
    this.#outputs ??= new Outputs(this.setting.root, this.setting.env);
    return this.#outputs;
  }

  /** Catches up with changes to the ignore files. */
  async refresh(): Promise<void> {
    if (this.#outputs?.stale) this.#outputs = undefined;
    if (this.match) await this.outputs.load();
  }

  /** Looks for reserved paths again when they next matter. */
  forget(): void {
    this.#access = undefined;
  }

  get #fixedBounds(): WritePlan {
    this.#fixed ??= fixedBounds(this.setting);
    return this.#fixed;
  }

  /** The plan as of now, before `own` narrows it. */
  bounds(): WritePlan {
    const plan = currentBounds(this.setting, this.#fixedBounds);
    this.#access = accessUnder(plan);
    return plan;
  }

  #accessAt(path: string): keyof WritePlan {
    this.#access ??= accessUnder(this.bounds());
    return this.#access(path);
  }

  hides(path: string): boolean {
    return this.setting.rules.sandbox !== "full-access" && this.#accessAt(path) === "hidden";
  }

  /** Whether `own` has no say over a file, or over anything in a folder. */
  isExempt(path: string, isFolder: boolean): boolean {
    const { root } = this.setting;
    const opens = (folder: string): boolean => isWithin(path, folder) && folder !== root && isWithin(folder, root);
    return !isWithin(path, root) || this.#fixedBounds.writable.some(opens) || this.outputs.has(path, isFolder);
  }

  /** Why a file, or a whole folder, may not be written, as the end of a sentence about it. Nothing if it may. */
  objection(path: string, isFolder = false): string | undefined {
    const { root, rules } = this.setting;
    const local = isWithin(path, root) ? path.slice(root.length) : "";
    if (rules.sandbox !== "full-access") {
      // Some disks ignore letter case. Packages ship such folders, which nothing loads.
      const names = local.toLowerCase().split("/node_modules/", 1)[0]?.split("/");
      const reserved = names?.find((name) => RESERVED.has(name));
      if (reserved) return `is protected: agents may not change ${reserved}`;
      if (this.#accessAt(path) !== "writable") {
        return rules.sandbox === "read-only" ? "may not change: you are read-only" : "is outside what you may write";
      }
    }
    if (!this.match || this.isExempt(path, isFolder)) return undefined;
    if (this.match.below(local, isFolder)[isFolder ? "whole" : "owned"]) return undefined;
    return `is outside your scope (own: ${rules.own?.join(", ").slice(0, 300) || "nothing"})`;
  }
}
