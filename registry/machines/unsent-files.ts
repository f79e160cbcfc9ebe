import { basename } from "node:path";
import type { Tree } from "../changes/tree.ts";
import { lstat } from "../files.ts";
import { isCredentialName } from "../gate/credentials.ts";
import { type Path, toText } from "../git/byte-paths.ts";
import { records } from "../git/git.ts";
import type { Env } from "../schemas/home.ts";
import { secretsInSettings } from "../secret-values.ts";
import { secretsOf } from "../secrets.ts";
import { PIECE } from "./protocol.ts";

// A login stays here even if git tracks it. The first kind of file holds nothing else, and the second may hold one.
const LOGINS = /(^|\/)([._]netrc|\.aws\/credentials|\.git-credentials|\.pypirc|\.pgpass)$/i;
const PACKAGE_SETTINGS = /^(\.npmrc|\.yarnrc(\.yml)?|\.?bunfig\.toml|pip\.conf|uv\.toml|settings\.xml|nuget\.config)$/i;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(\s|\\n)+[\w+/]/;
/** A file is read in pieces that overlap by more than any secret's length. */
const OVERLAP = 2 ** 14;

/** Whether a text holds one of a project's secrets, other than those of the variables that are `sent` anyway. */
export function holdsUnsentSecret(project: string, text: string, sent: Env): boolean {
  const secrets = secretsOf(project);
  return secrets.occurIn(secrets.seal(text, sent));
}

/** Those of the `files` that must not leave this machine. `content` is where each one can be read. */
export async function secretFiles<File extends { path: Path; content: Buffer }>(
  checkout: Tree,
  files: File[],
  sent: Env,
): Promise<File[]> {
  const plain = files.filter(({ content }) => lstat(content)?.isFile());
  if (plain.length === 0) return [];
  const logins = new Set<File>();
  for (const file of plain.filter(({ path }) => LOGINS.test(path) || PACKAGE_SETTINGS.test(basename(path)))) {
    const values = secretsInSettings(await Bun.file(Uint8Array.from(file.content)).text());
    secretsOf(checkout.root).learn(values);
    if (values.length > 0 || LOGINS.test(file.path)) logins.add(file);
  }
  // What git tracks is the project's own, as a key that its tests use or its settings for a backend.
  const untracked = new Set(records(await checkout.git(["ls-files", "-z", "--others", "--exclude-standard"])));
  const isSecret = async ({ path, content }: File): Promise<boolean> => {
    if (untracked.has(path) && isCredentialName(toText(path))) return true;
    const file = Bun.file(Uint8Array.from(content));
    for (let at = 0; at < file.size; at += PIECE) {
      const text = await file.slice(at, at + PIECE + OVERLAP).text();
      if (holdsUnsentSecret(checkout.root, text, sent) || (untracked.has(path) && PRIVATE_KEY.test(text))) return true;
    }
    return false;
  };
  const found: File[] = [];
  for (const file of plain) if (logins.has(file) || (await isSecret(file))) found.push(file);
  return found;
}
