import { dirname, join } from "node:path";
import ignore, { type Ignore } from "ignore";
import { userHome } from "../config/files.ts";
import { look, readText } from "../files.ts";
import { gitFolders, isCheckout } from "../git/project.ts";
import { gitIn, textRecords } from "../git/run.ts";
import { paced } from "../pace.ts";
import { ancestors, isWithin } from "../paths.ts";
import type { Env } from "../schemas/home.ts";
import { BY_PRODUCT } from "../worktrees/listing.ts";

/** Outside git there may be no `.gitignore` to say what is output. */
const USUAL_OUTPUT = "node_modules target dist build out obj coverage __pycache__ .pytest_cache .venv".split(" ");

/** Tells a tree's output from its source: ignored folders and by-products, except the files that git tracks. */
export class Outputs {
  readonly #root: string;
  readonly #env: Env;
  readonly #index: string | undefined;
  readonly #general: string;
  readonly #rules = new Map<string, Ignore | undefined>();
  readonly #known = new Map<string, boolean>();
  /** The tracked files that would pass for output, and the folders that hold them. */
  readonly #tracked = new Set<string>();
  /** The folders in which an ignore file names something by its path, as `docs/_build` does. */
  readonly #parents = new Set<string>();
  /** Each tells whether a file that was read is still the same. */
  readonly #checks: (() => boolean)[] = [];
  #loaded: Promise<void> | undefined;

  constructor(root: string, env: Env) {
    this.#root = root;
    this.#env = env;
    const [own = "", common = ""] = gitFolders(root);
    const personal = join(env.XDG_CONFIG_HOME || join(userHome(env), ".config"), "git", "ignore");
    const files = [personal, join(common, "info", "exclude")];
    this.#index = isCheckout(root) ? join(own, "index") : undefined;
    this.#general = (this.#index ? files.map((file) => this.#read(file)) : USUAL_OUTPUT).join("\n");
  }

  get stale(): boolean {
    return !this.#checks.every((same) => same());
  }

  /** Until this resolves, tracked files are not told apart. */
  load(): Promise<void> {
    this.#loaded ??= this.#findTracked().catch((error) => {
      this.#checks.push(() => false);
      throw error;
    });
    return this.#loaded;
  }

  async #findTracked(): Promise<void> {
    const index = this.#index;
    if (!index) return;
    // Any `git status` rewrites the index, but only a change in what is tracked alters its size.
    const size = look(index)?.size;
    this.#checks.push(() => look(index)?.size === size);
    await paced(textRecords(await gitIn(this.#root, this.#env)(["ls-files", "-z"])), (name) => {
      const file = `${this.#root}/${name}`;
      if (this.#isOutput(file)) for (const path of [file, ...ancestors(file)]) this.#tracked.add(path);
    });
  }

  /** Whether a file, or all that a folder holds, is output. It need not exist. */
  has(path: string, isFolder: boolean): boolean {
    return (isFolder ? this.#isIgnored(path) : this.#isOutput(path)) && !this.#tracked.has(path);
  }

  #isOutput(file: string): boolean {
    return this.#isIgnored(dirname(file)) || (BY_PRODUCT.test(file) && this.#ruling(file) === true);
  }

  /** Whether output is to be expected directly in a folder. */
  expectedIn(folder: string): boolean {
    return this.#isIgnored(folder) || this.#parents.has(folder);
  }

  #isIgnored(folder: string): boolean {
    if (folder === this.#root || !isWithin(folder, this.#root)) return false;
    return this.#known.getOrInsertComputed(folder, () => this.#isIgnored(dirname(folder)) || this.#matches(folder));
  }

  #read(file: string): string {
    const changed = look(file)?.ctimeMs;
    if (changed || dirname(file) === this.#root) this.#checks.push(() => look(file)?.ctimeMs === changed);
    return changed ? readText(file) : "";
  }

  #rulesIn(folder: string): Ignore | undefined {
    return this.#rules.getOrInsertComputed(folder, () => {
      const text = `${folder === this.#root ? this.#general : ""}\n${this.#read(join(folder, ".gitignore"))}`;
      for (const [, parent = ""] of text.matchAll(/^([^#!*\n]+)\/[^/*\s]/gm)) this.#parents.add(join(folder, parent));
      return text.trim() ? ignore({ ignorecase: false, allowRelativePaths: true }).add(text) : undefined;
    });
  }

  #matches(folder: string): boolean {
    // Tools such as pytest and venv ignore their own folder from inside, and `build/*` is as common as `build/`.
    return this.#ruling(`${folder}/`) ?? this.#ruling(`${folder}/\u{1}`) ?? false;
  }

  /** What the nearest ignore file that speaks of a path says. A folder's path ends in a slash. */
  #ruling(path: string): boolean | undefined {
    for (const above of ancestors(path).filter((folder) => isWithin(folder, this.#root))) {
      const result = this.#rulesIn(above)?.test(path.slice(above.length + 1));
      if (result?.ignored || result?.unignored) return result.ignored;
    }
    return undefined;
  }
}
