import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { namesIn, readText } from "../../files.ts";
import { ancestors } from "../../paths.ts";
import { Refusal } from "../../refusal.ts";
import { foldersUpToTop } from "../repository-folders.ts";

const CONFIGS = ["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"];
const PLUGIN_FOLDERS = [".opencode/plugin", ".opencode/plugins"];
const WithoutPlugins = z.object({ plugin: z.tuple([]).optional(), plugins: z.tuple([]).optional() });

/** Where OpenCode looks for a project's files. */
function projectFolders(cwd: string): string[] {
  return foldersUpToTop(cwd) ?? [cwd, ...ancestors(cwd)];
}

/** OpenCode does not look for these while the repository's config is off. The first name that is found wins. */
export function instructionFiles(cwd: string): string[] {
  const folders = projectFolders(cwd);
  const found = (name: string): string[] => folders.map((folder) => join(folder, name)).filter(existsSync);
  return ["AGENTS.md", "CLAUDE.md", "CONTEXT.md"].map(found).find((files) => files.length > 0) ?? [];
}

function namesPlugins(config: string): boolean {
  const text = readText(config);
  try {
    return text.trim() !== "" && !WithoutPlugins.safeParse(Bun.JSONC.parse(text)).success;
  } catch {
    return true;
  }
}

/** OpenCode imports a repository's plugins even while its config is off, into a process that has no sandbox. */
export function refusePlugins(cwd: string, userHome: string): void {
  for (const folder of projectFolders(cwd).filter((folder) => folder !== userHome)) {
    const found = [
      ...CONFIGS.filter((name) => namesPlugins(join(folder, name))),
      ...PLUGIN_FOLDERS.filter((name) => namesIn(join(folder, name)).some((file) => /\.[jt]s$/.test(file))),
    ];
    if (found.length === 0) continue;
    throw new Refusal(
      "untrusted",
      `OpenCode would run this repository's plugins outside the gate (${found.join(", ")} in ${folder}). ` +
        "Move those that you trust to ~/.config/opencode, or use another backend.",
      found,
    );
  }
}
