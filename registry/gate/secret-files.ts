import { basename, dirname, join } from "node:path";
import { lstat, namesIn, readText } from "../files.ts";
import { gitIn, textRecords } from "../git/git.ts";
import { gitFolders } from "../git/project.ts";
import { joinOrRun, paced } from "../pace.ts";
import type { Env } from "../schemas/home.ts";
import { type NamedValue, secretsInEnvFile, secretsInSettings } from "../secret-values.ts";
import { secretsOf } from "../secrets.ts";

// A project's files stay readable, so the secrets in them are learned before anything can show them.

const LISTING_KEPT_MS = 60_000;
const LARGEST = 2 ** 18;
const ENV_FILE = /^(\.env(rc|[.-].*)?|.*\.env|\.dev\.vars)$/;
/** Every file that git ignores is searched. These are searched even if someone forgot to ignore them. */
const SETTINGS_FILE = /^(\.mcp\.json|settings\.local\.json|\.npmrc|id_[a-z\d]+|.*\.(tfvars(\.json)?|pem|key))$/;
/** Examples hold placeholders, which occur in honest text. */
const EXAMPLE = /example|sample|template|dist/;

/** For each project, the folders that have held a file with such a name. */
const listings = new Map<string, { folders: Set<string>; first: Promise<void>; expires: number }>();
const stamps = new Map<string, number>();

function holdsSettings(file: string): boolean {
  const name = basename(file);
  return (ENV_FILE.test(name) || SETTINGS_FILE.test(name)) && !EXAMPLE.test(name);
}

function secretsInFile(file: string, text: string): NamedValue[] {
  if (EXAMPLE.test(basename(file)) || text.includes("\0")) return [];
  if (ENV_FILE.test(basename(file))) return secretsInEnvFile(text);
  // Any other file may be code, in which `token = options.token` gives no value.
  return secretsInSettings(text).filter(([, value]) => holdsSettings(file) || /^[^([{]*\d[^([{]*$/.test(value));
}

function learnFile(root: string, file: string): void {
  const stats = lstat(file);
  if (!stats || stats.size > LARGEST || !(stats.isFile() || stats.isSymbolicLink())) return;
  if (stats.isFile() && stamps.get(`${root}\0${file}`) === stats.ctimeMs) return;
  stamps.set(`${root}\0${file}`, stats.ctimeMs);
  secretsOf(root).learn(secretsInFile(file, readText(file)));
}

export function learnIfSettings(root: string, file: string): void {
  if (holdsSettings(file)) learnFile(root, file);
}

/** Git names a folder of which it tracks nothing, such as `node_modules`, without going into it. */
async function list(root: string, env: Env, folders: Set<string>): Promise<void> {
  const listed = (...flags: string[]): Promise<string[]> =>
    gitIn(root, env)(["ls-files", "-z", "--others", "--directory", ...flags]).then(textRecords, () => []);
  const [all, ignored] = await Promise.all([listed("--cached"), listed("--ignored", "--exclude-standard")]);
  for (const path of all) {
    if (path.endsWith("/") && namesIn(join(root, path)).some(holdsSettings)) folders.add(join(root, path));
    else if (holdsSettings(path)) folders.add(dirname(join(root, path)));
  }
  // The repository's settings hold the URLs of its remotes.
  const files = [...ignored.map((path) => join(root, path)), ...gitFolders(root).map((git) => join(git, "config"))];
  await paced(files, async (file) => learnFile(root, file));
}

/** Only a project's first call waits for git. Later ones look again in the folders that are known, and in `more`. */
export async function learnSecretFiles(root: string, env: Env, ...more: string[]): Promise<void> {
  secretsOf(root).learnEnv(env);
  const listing = listings.getOrInsertComputed(root, () => {
    const folders = new Set([root]);
    return { folders, first: list(root, env, folders), expires: Date.now() + LISTING_KEPT_MS };
  });
  if (listing.expires < Date.now()) {
    listing.expires = Date.now() + LISTING_KEPT_MS;
    list(root, env, listing.folders).catch(() => {});
  }
  await listing.first;
  for (const folder of new Set([...listing.folders, ...more])) {
    for (const name of namesIn(folder)) learnIfSettings(root, join(folder, name));
  }
}

/** Call as an agent starts. */
export async function noteLastCommit(root: string, env: Env): Promise<void> {
  const commit = await joinOrRun(`last commit of ${root}`, () => gitIn(root, env)(["rev-parse", "HEAD"])).catch(
    () => "",
  );
  if (commit) secretsOf(root).noteLastCommit(commit.trim());
}

/** Redacts a diff, also of the secrets in the settings files that it shows itself. It keeps its number of lines. */
export async function redactDiff(patch: string, root: string, env: Env): Promise<string> {
  await learnSecretFiles(root, env);
  for (const part of patch.split(/^diff --git /m)) {
    const file = /^.*?(?="?\n)/.exec(part)?.[0] ?? "";
    if (!holdsSettings(file)) continue;
    for (const side of [/^[ +]/gm, /^[ -]/gm]) secretsOf(root).learn(secretsInFile(file, part.replace(side, "")));
  }
  return secretsOf(root).redact(patch);
}

/** Marks each line that lost a secret with `!`, which `git apply` and `patch` take for damage and refuse. */
export function unappliable(patch: string, redacted: string): string {
  const original = patch.split("\n");
  return redacted
    .split("\n")
    .map((line, at) => (line === original[at] ? line : `!${line}`))
    .join("\n");
}
