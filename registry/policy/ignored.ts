import { dirname, join } from "node:path";
import ignore, { type Ignore } from "ignore";
import type { Env } from "../schemas/home.ts";
import { gitFolders, readText, userHome } from "./bounds.ts";
import { ancestors, look, within } from "./paths.ts";

/** Outside git there may be no `.gitignore` to say what is output. */
const USUAL_OUTPUT = "node_modules target dist build out obj coverage __pycache__ .pytest_cache .venv".split(" ");

/** Tells output folders from source, as the tree's ignore files stood when they were first needed. */
export class OutputFolders {
  readonly #root: string;
  readonly #general: string;
  readonly #rules = new Map<string, Ignore | undefined>();
  readonly #known = new Map<string, boolean>();

  constructor(root: string, env: Env) {
    this.#root = root;
    const personal = join(env.XDG_CONFIG_HOME || join(userHome(env), ".config"), "git", "ignore");
    const files = [personal, join(gitFolders(root).at(-1) ?? "", "info", "exclude")];
    this.#general = (look(join(root, ".git")) ? files.map(readText) : USUAL_OUTPUT).join("\n");
  }

  /** Whether a folder is ignored, or lies in one that is. It need not exist. */
  has(folder: string): boolean {
    if (folder === this.#root || !within(this.#root, folder)) return false;
    return this.#known.getOrInsertComputed(folder, () => this.has(dirname(folder)) || this.#ignored(folder));
  }

  #rulesIn(folder: string): Ignore | undefined {
    return this.#rules.getOrInsertComputed(folder, () => {
      const file = join(folder, ".gitignore");
      const text = `${folder === this.#root ? this.#general : ""}\n${look(file)?.isFile() ? readText(file) : ""}`;
      return text.trim() ? ignore({ ignorecase: false, allowRelativePaths: true }).add(text) : undefined;
    });
  }

  #ignored(folder: string): boolean {
    // Tools such as pytest and venv ignore their own folder from inside, and `build/*` is as common as `build/`.
    for (const path of [`${folder}/`, `${folder}/\u{1}`]) {
      for (const above of [folder, ...ancestors(folder)].filter((above) => within(this.#root, above))) {
        const relative = path.slice(above.length + 1);
        const result = relative ? this.#rulesIn(above)?.test(relative) : undefined;
        if (result?.ignored) return true;
        if (result?.unignored) return false;
      }
    }
    return false;
  }
}
