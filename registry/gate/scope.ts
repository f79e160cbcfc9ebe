import { basename, dirname, join, relative } from "node:path";
import type { Tree } from "../changes/tree.ts";
import { lstat } from "../files.ts";
import { ancestors, isWithin } from "../paths.ts";
import type { AgentHome } from "./agent-home.ts";
import type { Workplace } from "./bounds.ts";
import { FileAccess } from "./file-access.ts";
import { globsOf, ownedBy, startOf } from "./globs.ts";

/** Each manifest, and the lockfiles that its tools keep beside it or at the top of its workspace. */
export const LOCKFILES: Record<string, string[]> = {
  "package.json": ["package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock", "bun.lockb"],
  "deno.json": ["deno.lock"],
  "Cargo.toml": ["Cargo.lock"],
  "go.mod": ["go.sum", "go.work.sum"],
  "pyproject.toml": ["uv.lock", "poetry.lock", "pdm.lock"],
  Pipfile: ["Pipfile.lock"],
  Gemfile: ["Gemfile.lock"],
  "composer.json": ["composer.lock"],
  "mix.exs": ["mix.lock"],
  "pubspec.yaml": ["pubspec.lock"],
  "Package.swift": ["Package.resolved"],
  Podfile: ["Podfile.lock"],
  "flake.nix": ["flake.lock"],
};

/** Narrows what one agent may write to the files of its `own`. */
export class Scope extends FileAccess {
  /** Absent if `own` narrows nothing. */
  readonly owns: ReturnType<typeof ownedBy> | undefined;

  constructor(workplace: Workplace, tree: Tree, home: AgentHome) {
    super(workplace, tree, home);
    const { own, sandbox } = workplace.rules;
    this.owns = own && sandbox !== "read-only" ? ownedBy(own, workplace.cwd) : undefined;
  }

  /** The folders that the globs of `own` start in. */
  get starts(): string[] {
    const { cwd, rules } = this.workplace;
    return globsOf(rules.own ?? [], cwd).flatMap((glob) => (glob.negated ? [] : join(cwd, startOf(glob))));
  }

  /** Why `own` forbids a write. What the config opens is not its concern, nor are ignored folders but for dependencies. */
  async outside(path: string, isFolder = false): Promise<string | undefined> {
    const { root, rules } = this.workplace;
    if (!this.owns || !isWithin(path, root) || this.owns(path, isFolder) || this.#isLockfile(path)) return undefined;
    if (this.isOpened(path)) return undefined;
    const [{ ignores }, local] = [this.tree, relative(root, path)];
    const isIgnored = ["data", "generated"].includes(await ignores.kindOf(local, isFolder));
    if (isIgnored && !(await ignores.dependencyFolder(local))) return undefined;
    return `is outside your scope (own: ${rules.own?.join(", ").slice(0, 300) || "nothing"})`;
  }

  #isLockfile(path: string): boolean {
    const manifest = Object.keys(LOCKFILES).find((name) => LOCKFILES[name]?.includes(basename(path)));
    if (!manifest) return false;
    const top = dirname(path);
    const folders = [top, ...this.starts.flatMap((start) => [start, ...ancestors(start)])].filter((folder) =>
      isWithin(folder, top),
    );
    return folders.some((folder) => this.owns?.(join(folder, manifest)) && lstat(join(folder, manifest)));
  }
}
