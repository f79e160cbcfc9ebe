import { join } from "node:path";
import { readText } from "../../files.ts";
import { ancestors, isWithin, realPath } from "../../paths.ts";

/**
 * The CLAUDE.md files below the agent's folder, which Claude Code does not look for while a repository's settings are
 * off. Each is for the model once it uses a file beside or below it.
 */
export class NestedInstructions {
  readonly #root: string;
  readonly #given = new Set<string>();

  constructor(cwd: string) {
    this.#root = realPath(cwd);
  }

  newFor(path: string): string[] {
    const folders = ancestors(realPath(path)).filter((folder) => folder !== this.#root && isWithin(folder, this.#root));
    return folders.reverse().flatMap((folder) => {
      const file = realPath(join(folder, "CLAUDE.md"));
      // A link out of the project would be read without the gate's verdict.
      const text = !this.#given.has(file) && isWithin(file, this.#root) && readText(file);
      if (!text) return [];
      this.#given.add(file);
      return `Instructions for the files in ${folder}, from its CLAUDE.md:\n\n${text}`;
    });
  }
}
