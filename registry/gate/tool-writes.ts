import { join, relative } from "node:path";
import type { EndWrite, Journal } from "../changes/journal.ts";
import { walk } from "../changes/tree.ts";
import { lstat } from "../files.ts";
import { toPath, toText } from "../git/byte-paths.ts";
import { ancestors, isWithin, shown } from "../paths.ts";
import { messageOf, Refusal } from "../refusal.ts";
import { meanings } from "./checks.ts";
import { allowingPath } from "./rules.ts";
import type { Scope } from "./scope.ts";

export function refusedWrite(path: string, objection: string): Refusal {
  return new Refusal("denied_write", `Refused a write: ${path} ${objection}.`, path, allowingPath(path));
}

/** Gives the real paths that a file tool would change, with all that is in a folder, or refuses the call. */
export async function checkWrite(scope: Scope, paths: string[]): Promise<string[]> {
  const real = new Set(paths.flatMap((path) => meanings(scope, path)));
  for (const path of real) {
    if (!scope.barrier(path, "tool")) await scope.detach(path);
    const stats = lstat(path);
    const isFolder = stats?.isDirectory() ?? false;
    const linked = scope.owns && stats?.isFile() && stats.nlink > 1;
    const objection =
      scope.barrier(path, "tool") ??
      (await scope.outside(path, isFolder)) ??
      (linked && "has other hard links, which you may not own");
    if (objection) throw refusedWrite(shown(path, scope.workplace.cwd), objection);
    if (isFolder) await walk(path, "", (name) => !real.add(`${path}/${toText(name)}`));
  }
  return [...real];
}

/** Opens the journal's entries for a file tool, also for the folders that it will have to make. */
export async function recordWrite(journal: Journal, files: string[], onEnd: (end: EndWrite) => void): Promise<void> {
  const { tree } = journal;
  const folders = new Set(files.flatMap((file) => ancestors(file).filter((folder) => !lstat(folder))));
  // A write through one hard link changes the file under all of its names.
  const linked = files.map((file) => lstat(file)).filter((stats) => stats?.isFile() && stats.nlink > 1);
  const links = linked.length > 0 ? await tree.hardLinks() : undefined;
  const others = linked
    .flatMap((stats) => [...(links?.get(stats?.ino ?? 0) ?? [])])
    .map((path) => join(tree.root, toText(path)));
  for (const file of [...new Set([...folders, ...files, ...others])].filter(
    (file) => file !== tree.root && isWithin(file, tree.root),
  )) {
    const path = relative(tree.root, file);
    const kind = await tree.ignores.kindOf(path, folders.has(file) || lstat(file)?.isDirectory());
    if (kind === "generated" && !(await tree.ignores.dependencyFolder(path))) continue;
    const end = await journal.begin(toPath(path), { afterwards: "changes", tool: true }).catch((error) => {
      throw new Refusal(
        "not_recorded",
        `Refused a write: ${path} could not be kept for undo first: ${messageOf(error)}`,
        path,
      );
    });
    onEnd(end);
  }
}
