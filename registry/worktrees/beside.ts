import { existsSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { entriesOf, readText } from "../files.ts";
import { gitIn, textRecords } from "../git/git.ts";
import { isWithin, realPath } from "../paths.ts";
import type { Env } from "../schemas/home.ts";

const MANIFEST =
  /^(package\.json|tsconfig.*\.json|pnpm-workspace\.yaml|go\.(mod|work)|Cargo\.toml|pyproject\.toml|requirements.*\.txt|Gemfile|composer\.json|pubspec\.yaml|mix\.exs|Package\.swift|pom\.xml|settings\.gradle(\.kts)?|.*\.csproj)$/;
const RELATIVE_PATH = /(?<![\w.])(?:\.\.\/)+[^\s"'`,;*<>()[\]{}]*/g;
const LINK_MODE = "120000";
const MOST_FOLDERS = 500;

/** The links to packages in a `node_modules`, as `npm link` makes them. */
function linkedPackages(folder: string): string[] {
  return entriesOf(folder).flatMap((entry) => {
    const path = join(folder, entry.name);
    return entry.name.startsWith("@") ? linkedPackages(path) : entry.isSymbolicLink() ? path : [];
  });
}

/** What a project needs outside its own folder: the packages that its manifests and links name, and its interpreters. */
export async function pathsBeside(
  projectRoot: string,
  cwd: string,
  env: Env,
): Promise<Record<"packages" | "interpreters", string[]>> {
  const tracked = await gitIn(projectRoot, env)(["ls-files", "--stage", "-z"]).then(textRecords, () => []);
  const folders = new Set([projectRoot, cwd]);
  for (const line of tracked) {
    const path = line.slice(line.indexOf("\t") + 1);
    if (line.startsWith(LINK_MODE) || MANIFEST.test(basename(path))) folders.add(join(projectRoot, dirname(path)));
  }
  const [packages, interpreters] = [new Set<string>(), [] as string[]];
  // A repository may come from anyone, so it cannot name the folders around it, or those with programs' settings.
  const isBeside = (path: string): boolean =>
    existsSync(path) && /^(\.\.\/)+(?!\.|Library(\/|$))/.test(relative(projectRoot, realPath(path)));
  for (const folder of folders.values().take(MOST_FOLDERS)) {
    const named = entriesOf(folder).flatMap((entry) => {
      const path = join(folder, entry.name);
      if (existsSync(join(path, "pyvenv.cfg"))) interpreters.push(join(path, "bin/python"));
      if (entry.isSymbolicLink()) return path;
      if (entry.name === "node_modules") return linkedPackages(path);
      const written = MANIFEST.test(entry.name) ? (readText(path).match(RELATIVE_PATH) ?? []) : [];
      return written.map((text) => resolve(folder, text.endsWith(".csproj") ? dirname(text) : text));
    });
    for (const path of named.filter(isBeside)) {
      packages.add(path);
      if (!isWithin(realPath(path), projectRoot)) folders.add(realPath(path));
    }
  }
  return { packages: [...packages], interpreters };
}
