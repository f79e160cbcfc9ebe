import { dirname, relative } from "node:path";
import { currentBounds, fixedBounds, RESERVED, type Setting } from "./bounds.ts";
import type { WritePlan } from "./contract.ts";
import { Match } from "./globs.ts";
import { OutputFolders } from "./ignored.ts";
import { look, within } from "./paths.ts";
import { accessUnder } from "./sandbox.ts";

/** What one agent may write. Every path is absolute and real. */
export class Scope {
  readonly setting: Setting;
  /** How `own` stands at the agent's folder. */
  readonly match: Match | undefined;
  #fixed: WritePlan | undefined;
  #outputs: OutputFolders | undefined;
  #access: ReturnType<typeof accessUnder> | undefined;

  constructor(setting: Setting) {
    this.setting = setting;
    const { own, sandbox } = setting.rules;
    // To gitignore a first slash means the top, but a caller that writes out the whole path means that path.
    const local = own?.map((glob) => glob.replace(`${setting.cwd}/`, (top, at) => (at <= 1 ? "/" : top)));
    this.match = local && sandbox !== "read-only" ? Match.of(local) : undefined;
  }

  get outputs(): OutputFolders {
    this.#outputs ??= new OutputFolders(this.setting.root, this.setting.env);
    return this.#outputs;
  }

  /** Reads the ignore files and the reserved paths afresh when they are next needed. */
  forget(): void {
    this.#outputs = undefined;
    this.#access = undefined;
  }

  /** The plan before `own` narrows it. */
  bounds(): WritePlan {
    this.#fixed ??= fixedBounds(this.setting);
    return currentBounds(this.setting, this.#fixed);
  }

  #accessAt(path: string): keyof WritePlan {
    this.#access ??= accessUnder(this.bounds());
    return this.#access(path);
  }

  hides(path: string): boolean {
    return this.setting.rules.sandbox !== "full-access" && this.#accessAt(path) === "hidden";
  }

  /** Whether the config opens this part of the tree, or lies outside it. */
  beyondOwn(path: string): boolean {
    const { root } = this.setting;
    this.#fixed ??= fixedBounds(this.setting);
    const opens = (folder: string): boolean => folder !== root && within(root, folder) && within(folder, path);
    return !within(root, path) || this.#fixed.writable.some(opens);
  }

  /** Why the path may not be written, as the end of a sentence about it. Nothing if it may. */
  objection(path: string, isFolder = look(path)?.isDirectory() === true): string | undefined {
    const { cwd, root, rules } = this.setting;
    if (rules.sandbox !== "full-access") {
      const names = within(root, path) ? path.slice(root.length).toLowerCase().split("/") : [];
      const reserved = names.find((name) => RESERVED.has(name));
      if (reserved && !(names.includes("node_modules") && !within(dirname(path), cwd))) {
        return `is protected: agents may not change ${reserved}`;
      }
      if (this.#accessAt(path) !== "writable") {
        return rules.sandbox === "read-only"
          ? "may not be written: you are read-only"
          : "is outside what you may write";
      }
    }
    if (!this.match || this.beyondOwn(path)) return undefined;
    if (within(cwd, path) && this.match.below(relative(cwd, path), isFolder)[isFolder ? "whole" : "owned"]) return;
    if (this.outputs.has(isFolder ? path : dirname(path))) return undefined;
    return `is outside your scope (own: ${rules.own?.join(", ").slice(0, 300) || "nothing"})`;
  }
}
