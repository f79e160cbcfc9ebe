import { existsSync } from "node:fs";
import { join } from "node:path";
import { paced } from "../pace.ts";
import { succeeds } from "../waiting.ts";
import type { Path } from "./byte-paths.ts";
import { type Git, records, textRecords } from "./git.ts";
import { isCheckout } from "./project.ts";

export const SUBMODULE = "160000";

/** A tree's files, links and submodules, each as `MODE ID`, in git's order. */
export type Entries = Map<Path, string>;

/** Empty if there is no such commit. */
export async function commitOf(git: Git, name: string): Promise<string> {
  return (await git(["rev-parse", "--quiet", "--verify", `${name}^{commit}`], { answers: [1] })).trim();
}

/** Whether git found, when it made the repository, that the disk ignores letter case. */
export async function ignoresCase(git: Git): Promise<boolean> {
  return (await git(["config", "--bool", "core.ignoreCase"], { answers: [1] })).trim() === "true";
}

export async function entriesOf(git: Git, commit: string): Promise<Entries> {
  const entries: Entries = new Map();
  const output = commit && (await git(["ls-tree", "-r", "-z", "--full-tree", commit]));
  await paced(records(output), (line) => {
    // MODE TYPE ID, a tab, and the path.
    const tab = line.indexOf("\t");
    entries.set(line.slice(tab + 1), line.slice(0, 6) + line.slice(line.lastIndexOf(" ", tab), tab));
  });
  return entries;
}

/** The tracked files that differ from HEAD, as git sees them through its filters. The index is left as it is. */
export async function uncommittedIn(git: Git): Promise<Set<Path>> {
  const args = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=all"];
  return new Set(records(await git(args, { env: { GIT_OPTIONAL_LOCKS: "0" } })).map((entry) => entry.slice(3)));
}

/** The folders of the submodules that are checked out. */
export async function submodulesOf(git: Git, root: string): Promise<string[]> {
  if (!existsSync(join(root, ".gitmodules"))) return [];
  const entries = textRecords(await git(["ls-files", "-z", "--stage"])).filter((entry) => entry.startsWith(SUBMODULE));
  return entries
    .map((entry) => entry.slice(entry.indexOf("\t") + 1))
    .filter((folder) => isCheckout(join(root, folder)));
}

export function isAncestor(git: Git, commit: string, of: string): Promise<boolean> {
  return succeeds(git(["merge-base", "--is-ancestor", commit, of]));
}

/** Those of these objects that the repository does not have. */
export async function lackingIn(git: Git, ids: string[]): Promise<string[]> {
  const found = await git(["cat-file", "--batch-check="], { input: [...new Set(ids)].map((id) => `${id}\n`).join("") });
  return [...found.matchAll(/^(\w+) missing$/gm)].map(([, id = ""]) => id);
}
