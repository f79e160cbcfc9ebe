import { entriesOf, look } from "../files.ts";
import { paced } from "../pace.ts";
import { RESERVED } from "./bounds.ts";
import type { Match } from "./globs.ts";
import type { Scope } from "./scope.ts";

/** Beside one of these a build makes its output folders. */
const MANIFEST =
  /^(package\.json|Cargo\.toml|go\.mod|pyproject\.toml|pom\.xml|build\.gradle(\.kts)?|Makefile|CMakeLists\.txt|\.gitignore)$|\.(cs|fs|vb)proj$/;
/** A folder with more files than this is too large for them to be protected one by one. */
export const MOST_LISTED = 200;

/** A folder as one scope sees it. */
export interface Folder {
  path: string;
  match: Match;
  /** `free`: all in it may be written. `open`: something may be made or changed directly in it. */
  kind: "free" | "open" | "closed";
  /** When it had last changed, as it was read. */
  changed?: number;
  files: number;
  /** In a small open folder, the files that may not be written, and a nested `.git`. */
  foreign: string[];
  folders: Folder[];
}

function read(folder: Folder, scope: Scope): void {
  const { path, match } = folder;
  const { cwd, root, home } = scope.setting;
  const entries = entriesOf(path).filter(({ name }) => path !== root || !RESERVED.has(name));
  const files = entries.filter((entry) => !entry.isDirectory());
  const open =
    path === root ||
    path === cwd ||
    match.expects((wanted) => entries.some(({ name }) => name === wanted)) ||
    scope.outputs.expectedIn(path) ||
    files.some(({ name }) => MANIFEST.test(name));
  folder.kind = open ? "open" : "closed";
  folder.files = files.length;
  const listed = open && files.length <= MOST_LISTED ? files.filter((entry) => entry.isFile()) : [];
  const repository = entries.filter((entry) => open && entry.name === ".git" && entry.isDirectory());
  folder.foreign = [...repository, ...listed]
    .map(({ name }) => `${path}/${name}`)
    .filter((file) => scope.objection(file));

  const known = new Map(folder.folders.map((child) => [child.path, child]));
  folder.folders = entries.flatMap((entry): Folder[] => {
    const childPath = `${path}/${entry.name}`;
    if (!entry.isDirectory() || entry.name === ".git" || childPath === home.root) return [];
    return [known.get(childPath) ?? newFolder(childPath, match.child(entry.name, true), scope)];
  });
}

export function newFolder(path: string, match: Match, scope: Scope): Folder {
  const kind = match.whole || scope.isExempt(path, true) ? "free" : "closed";
  return { path, match, kind, files: 0, foreign: [], folders: [] };
}

/** Reads the folders that changed since the last survey. Free ones, such as `node_modules`, are never entered. */
export async function survey(top: Folder, scope: Scope): Promise<void> {
  const pending = [top];
  await paced(pending, (folder) => {
    if (folder.kind === "free") return;
    const changed = look(folder.path)?.ctimeMs;
    if (changed !== folder.changed) read(folder, scope);
    folder.changed = changed;
    for (const child of folder.folders) pending.push(child);
  });
}
