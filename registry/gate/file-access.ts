import { join, relative } from "node:path";
import { STAGING } from "../changes/ignores.ts";
import type { Tree } from "../changes/tree.ts";
import { lstat } from "../files.ts";
import { ancestors, isWithin, linksOnWay } from "../paths.ts";
import { type Access, accessIn, opening, plannedPaths, type WritePlan } from "../sandbox/plan.ts";
import type { Allowed } from "../schemas/rules.ts";
import { breakLink } from "../worktrees/dependencies.ts";
import type { AgentHome } from "./agent-home.ts";
import { allowedWrites } from "./allow.ts";
import { fixedBounds, RESERVED, reservedPaths, type Workplace } from "./bounds.ts";
import type { BackendNeeds } from "./contract.ts";
import { hiddenPaths } from "./credentials.ts";

/**
 * What one agent may read and write by its level of `sandbox`, the config and `allow`. Every path is absolute and real.
 * An objection is the end of a sentence about its path.
 */
export class FileAccess {
  /** What the backend itself writes, where it runs under the same rules as its commands. */
  needs: BackendNeeds = { writable: [], readOnly: [] };
  allowed: Allowed | undefined;
  /** Files in deleg8's own folders that its commands may read. */
  readable: string[] = [];
  /** The paths that this turn's commands have spelled out. */
  readonly named = new Set<string>();
  #hidden: ReturnType<typeof hiddenPaths> | undefined;
  #opened: Pick<WritePlan, "writable" | "readOnly"> = { writable: [], readOnly: [] };
  #fixed: ReturnType<typeof fixedBounds> | undefined;
  #entries: Map<string, Access> | undefined;

  constructor(
    readonly workplace: Workplace,
    readonly tree: Tree,
    readonly home: AgentHome,
  ) {}

  /** Call for each turn. The user may have logged in somewhere since the last, so credentials are looked for again. */
  allow(allowed: Allowed | undefined): void {
    this.allowed = allowed;
    this.named.clear();
    this.#opened = allowedWrites(allowed, this.workplace);
    this.#hidden = undefined;
    this.#entries = undefined;
  }

  /** Looks at ignore files and links again when they next matter. */
  clearCache(): void {
    this.#entries = undefined;
    this.tree.ignores.clearCache();
  }

  /** Which paths are writable, read-only and hidden as of now, before `own` narrows that. */
  plan(): WritePlan {
    this.#fixed ??= fixedBounds(this.workplace);
    const { credentials, sockets, readable } = this.hidden;
    const readOnly = [this.#fixed.readOnly, reservedPaths(this.workplace), this.needs.readOnly, this.#opened.readOnly];
    const hidden = [...this.#fixed.hidden, ...credentials, ...sockets];
    const reopened = readable.filter((path) => credentials.some((folder) => isWithin(path, folder)));
    const whole = opening(
      {
        writable: [...this.#fixed.writable, ...this.needs.writable],
        readOnly: [...readOnly.flat(), ...reopened, ...this.readable],
        prefixes: this.#fixed.prefixes,
        hidden,
      },
      this.#opened.writable,
    );
    const shown = [...this.#fixed.shown, ...readable, ...this.readable, ...this.needs.readOnly];
    const links = [...this.#fixed.links, ...(this.needs.logins ?? []).flatMap(linksOnWay)];
    const plan = this.home.narrow(whole, { shown, links });
    this.#entries = plannedPaths(plan);
    return plan;
  }

  get hidden(): ReturnType<typeof hiddenPaths> {
    this.#hidden ??= hiddenPaths(this.workplace, this.needs.logins);
    return this.#hidden;
  }

  get #plannedPaths(): Map<string, Access> {
    return this.#entries ?? plannedPaths(this.plan());
  }

  hides(path: string): boolean {
    if (this.workplace.rules.sandbox === "full-access") return false;
    return ["hidden", "absent"].includes(accessIn(this.#plannedPaths, path));
  }

  /** Whether something that the agent may read lies in this folder. */
  leadsOn(folder: string): boolean {
    return this.#plannedPaths.keys().some((path) => isWithin(path, folder) && !this.hides(path));
  }

  /** A hidden path that a search of this folder would come upon. */
  hiddenIn(folder: string): string | undefined {
    const isFound = (path: string): boolean =>
      isWithin(path, folder) && this.hides(path) && lstat(path) !== undefined && !this.hidden.sockets.includes(path);
    return this.#plannedPaths.keys().find(isFound);
  }

  /**
   * Why the level of `sandbox` forbids a write. A file tool is refused the reserved names at any depth. A command is
   * not, since it may clone, copy or remove a whole project in a folder where nothing would load them.
   */
  barrier(path: string, by: "tool" | "command"): string | undefined {
    const { root, cwd, rules } = this.workplace;
    if (rules.sandbox === "full-access" || this.#leadsToOpened(path)) return undefined;
    // Some disks ignore letter case. Packages ship such folders, which nothing loads.
    const names = (isWithin(path, root) ? path.slice(root.length) : "").split("/node_modules/", 1)[0]?.split("/") ?? [];
    const counts = (at: number): boolean => by === "tool" || isWithin(cwd, join(root, ...names.slice(0, at)));
    const isAllowed = (at: number): boolean =>
      this.#opened.writable.some(
        (opened) => isWithin(path, opened) && isWithin(opened, join(root, ...names.slice(0, at + 1))),
      );
    const reserved = names.find(
      (name, at) => ((RESERVED.has(name.toLowerCase()) && !isAllowed(at)) || name.startsWith(STAGING)) && counts(at),
    );
    // Git LFS stores content even for `git status`. What it has stored may be the only copy, and stays.
    const isStored = isWithin(path, join(root, ".git/lfs/objects")) && lstat(path)?.isFile();
    if (by === "command" && isWithin(path, join(root, ".git", "lfs")) && !isStored) return undefined;
    if (reserved === ".git")
      return "is protected: git may only read here. An agent with a worktree can add and commit, and merge with branch commits any agent's work";
    if (reserved) return `is protected: agents may not change ${reserved.toLowerCase()}`;
    if (accessIn(this.#plannedPaths, path) === "writable") return undefined;
    if (this.#fixed?.prefixes?.some((prefix) => path.startsWith(prefix))) return undefined;
    return rules.sandbox === "read-only" ? "may not change: you are read-only" : "is outside what you may write";
  }

  /** Whether a write here is a program's own business in the home, such as its telemetry, and not the model's idea. */
  isHousekeeping(path: string): boolean {
    const { root, projectRoot } = this.workplace;
    const home = this.home.path;
    if (!isWithin(path, home) || isWithin(path, root) || isWithin(path, projectRoot)) return false;
    return !this.named
      .values()
      .some((named) => isWithin(named, path) || (isWithin(path, named) && !isWithin(home, named)));
  }

  /** pnpm, Bun and uv install by hard links to a store, so such a file is made the tree's own before it changes. */
  async detach(file: string): Promise<void> {
    const { root, projectRoot } = this.workplace;
    if (!isWithin(file, root)) return;
    if (root !== projectRoot || (await this.tree.ignores.dependencyFolder(relative(root, file)))) await breakLink(file);
  }

  /** Whether moving this folder would carry the working tree, or something protected, away with it. */
  isPinned(folder: string): boolean {
    const stays = ([path, access]: [string, Access]): boolean => access !== "writable" || path === this.workplace.root;
    return this.#plannedPaths.entries().some((entry) => isWithin(entry[0], folder) && stays(entry) && lstat(entry[0]));
  }

  /** Whether `allow` or the config opens this path in the working tree. */
  protected isOpened(path: string): boolean {
    const { root } = this.workplace;
    if (this.#leadsToOpened(path) || this.#opened.writable.some((opened) => isWithin(path, opened))) return true;
    const opens = (folder: string): boolean => folder !== root && this.#plannedPaths.get(folder) === "writable";
    return [path, ...ancestors(path)].some((folder) => isWithin(folder, root) && opens(folder));
  }

  /** The topmost folder around a path in which anything may be written and nothing is recorded, if there is one. */
  async freeFolder(path: string): Promise<string | undefined> {
    const { root } = this.workplace;
    const planned = [
      root,
      ...this.#plannedPaths.entries().flatMap(([path, access]) => (access === "writable" ? [] : [path])),
    ];
    for (const folder of ancestors(path).reverse()) {
      if (this.barrier(folder, "command") || planned.some((other) => isWithin(other, folder))) continue;
      if (!isWithin(folder, root) || (await this.tree.ignores.kindOf(relative(root, folder), true)) === "generated")
        return folder;
    }
    return undefined;
  }

  /** A missing folder on the way to a path that `allow` names may be made. */
  #leadsToOpened(folder: string): boolean {
    return this.#opened.writable.some((opened) => opened !== folder && isWithin(opened, folder)) && !lstat(folder);
  }
}
