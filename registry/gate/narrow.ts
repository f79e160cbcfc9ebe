import { dirname, join } from "node:path";
import { walk } from "../changes/tree.ts";
import { lstat } from "../files.ts";
import { toText } from "../git/byte-paths.ts";
import { ancestors, isWithin } from "../paths.ts";
import { accessIn, plannedPaths, type WritePlan } from "../sandbox/plan.ts";
import { ANY_FOLDERS, type Glob, globsOf, type Segment } from "./globs.ts";
import { LOCKFILES, type Scope } from "./scope.ts";

// Without the watcher, `own` is held by the OS sandbox, as closely as that can say it.

/** Each is a mount or a rule, so only the topmost are opened. */
const MOST_IGNORED_FOLDERS = 100;
/** Seatbelt cannot tell a new file from an old one, so it lets through the names that tools use for a moment. */
const PASSING_NAMES = String.raw`/(sed[A-Za-z0-9]+|\.![0-9]+![^/]*|[^/]*\.(te?mp|swp)[^/]*|[^/]*\.timestamp-[^/]*|[^/]*\.bundled_[^/]*|[^/]*\.tsbuildinfo)$`;
const OUTPUT_NAMES =
  "node_modules __pycache__ .venv .pytest_cache .mypy_cache .ruff_cache target dist build out coverage .build .next";

const literal = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

function segmentRegex(segment: Segment): string {
  if (segment === ANY_FOLDERS) return "(/.+)?";
  if (!segment.wild) return `/${literal(segment.text)}`;
  const piece = (text: string): string =>
    ({ "*": "[^/]*", "?": "[^/]" })[text] ??
    (/^\[.+\]$/s.test(text) ? text.replace(/^\[!/, "[^") : literal(text.slice(-1)));
  return `/${segment.text.replace(/\\.|\[.+?\]|./gs, piece)}`;
}

function regexOf({ floating, foldersOnly, segments }: Glob, cwd: string): string {
  const way = (floating ? [ANY_FOLDERS, ...segments] : segments).map(segmentRegex).join("");
  return `^${literal(cwd)}${way}${foldersOnly && segments.at(-1)?.wild ? "/" : "(/|$)"}`;
}

async function ignoredFolders({ tree }: Scope): Promise<string[]> {
  const found: string[] = [];
  await walk(tree.root, "", async (path, stats) => {
    const kind = stats.isDirectory() && found.length < MOST_IGNORED_FOLDERS && (await tree.kindOf(path, true));
    if (kind === "data" || kind === "generated") found.push(join(tree.root, toText(path)));
    return kind === "source";
  });
  return found;
}

async function seatbeltPatterns(scope: Scope): Promise<WritePlan["patterns"]> {
  const { root, cwd, rules } = scope.workplace;
  const beside = [...new Set([root, cwd])].flatMap((folder) => [
    ...OUTPUT_NAMES.split(" ").map((name) => ({ path: join(folder, name), isFolder: true })),
    ...Object.values(LOCKFILES)
      .flat()
      .map((name) => ({ path: join(folder, name), isFolder: false })),
  ]);
  const allowed = [`^${literal(root)}(/.*)?${PASSING_NAMES}`];
  for (const { path, isFolder } of beside)
    if (!(await scope.outside(path, isFolder))) allowed.push(`^${literal(path)}(/|$)`);
  const missing = scope.starts.flatMap(ancestors).filter((folder) => !lstat(folder));
  const own = globsOf(rules.own ?? [], cwd).map((glob) => ({ regex: regexOf(glob, cwd), writable: !glob.negated }));
  const more = [...allowed, ...missing.map((folder) => `^${literal(folder)}$`)].map((regex) => ({
    regex,
    writable: true,
  }));
  return { folder: root, rules: [...own, ...more] };
}

/** Seatbelt gets the globs as regexes. bubblewrap can only open the folders that they start in. */
export async function narrowedPlan(scope: Scope, seatbelt: boolean): Promise<WritePlan> {
  const plan = scope.plan();
  if (!scope.owns) return plan;
  const { root } = scope.workplace;
  const existing = (start: string): string =>
    [start, ...ancestors(start)].find((path) => lstat(path)?.isDirectory()) ?? dirname(start);
  const entries = plannedPaths(plan);
  const opened = [...(seatbelt ? [] : scope.starts.map(existing)), ...(await ignoredFolders(scope))].filter(
    (folder) => isWithin(folder, root) && accessIn(entries, folder) === "writable",
  );
  if (opened.includes(root)) return plan;
  const patterns = seatbelt ? await seatbeltPatterns(scope) : undefined;
  return { ...plan, writable: [...plan.writable, ...opened], readOnly: [...plan.readOnly, root], patterns };
}
