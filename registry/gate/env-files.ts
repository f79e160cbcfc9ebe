import { basename, dirname, join } from "node:path";
import { look, namesIn, readText } from "../files.ts";
import { gitIn, textRecords } from "../git/git.ts";
import type { Env } from "../schemas/home.ts";
import { learnEnvFile, redact } from "../secrets.ts";

// A project's `.env` files stay readable, so their secret values are learned before anything can show them.

const LISTING_KEPT_MS = 60_000;
const LARGEST = 2 ** 20;
/** For each project, the folders that have held such a file. */
const listings = new Map<string, { folders: Set<string>; first: Promise<void>; expires: number }>();
const stamps = new Map<string, number>();

/** Examples hold placeholders, which occur in honest text. */
function isEnvFile(name: string): boolean {
  return /^(\.env(rc|[.-].*)?|.*\.env|\.dev\.vars)$/.test(name) && !/example|sample|template|dist/.test(name);
}

export function learnIfEnvFile(file: string): void {
  const stats = isEnvFile(basename(file)) ? look(file) : undefined;
  if (!stats || stats.size > LARGEST || (stats.isFile() && stamps.get(file) === stats.ctimeMs)) return;
  stamps.set(file, stats.ctimeMs);
  learnEnvFile(readText(file));
}

/** Git names a folder of which it tracks nothing, such as `node_modules`, without going into it. */
async function list(root: string, env: Env, folders: Set<string>): Promise<void> {
  const listed = await gitIn(
    root,
    env,
  )(["ls-files", "-z", "--cached", "--others", "--directory"]).then(textRecords, () => []);
  for (const path of listed) {
    if (path.endsWith("/") && namesIn(join(root, path)).some(isEnvFile)) folders.add(join(root, path));
    else if (/env|vars/.test(path) && isEnvFile(basename(path))) folders.add(dirname(join(root, path)));
  }
}

/** Only a project's first call waits for git. Later ones look again in the folders that are known, and in `more`. */
export async function learnEnvFiles(root: string, env: Env, ...more: string[]): Promise<void> {
  const listing = listings.getOrInsertComputed(root, () => {
    const folders = new Set([root]);
    return { folders, first: list(root, env, folders), expires: Date.now() + LISTING_KEPT_MS };
  });
  if (listing.expires < Date.now()) {
    listing.expires = Date.now() + LISTING_KEPT_MS;
    void list(root, env, listing.folders);
  }
  await listing.first;
  for (const folder of new Set([...listing.folders, ...more])) {
    for (const name of namesIn(folder)) if (isEnvFile(name)) learnIfEnvFile(join(folder, name));
  }
}

/** Redacts a diff, also of the values in the `.env` files that it shows itself. */
export async function redactDiff(patch: string, root: string, env: Env): Promise<string> {
  await learnEnvFiles(root, env);
  for (const part of patch.split(/^diff --git /m)) {
    if (!isEnvFile(basename(/^.*?(?="?\n)/.exec(part)?.[0] ?? ""))) continue;
    for (const side of [/^[ +]/gm, /^[ -]/gm]) learnEnvFile(part.replace(side, ""));
  }
  return redact(patch);
}
