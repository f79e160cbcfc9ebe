import { existsSync, readdirSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { readText } from "../files.ts";
import { packageRoot } from "../processes/bun.ts";
import { shellQuote } from "../text.ts";

// Puts this release on another machine, which needs no network for it, and starts its relay.

const OWN = ["registry", "server"];
const NEVER_RUN = /\.(d\.[cm]?ts|map|md)$/;

/** It reads the archive from stdin. The last step is a rename, so a cut leaves no half release. */
const UNPACK = `
const fs = require("fs"), [to, size] = process.argv.slice(1), pieces = [], draft = to + "." + process.pid;
let read = 0;
for await (const piece of Bun.stdin.stream()) if (pieces.push(piece) && (read += piece.length) >= size) break;
for (const [path, mode, base64] of JSON.parse(Buffer.from(Bun.gunzipSync(Buffer.concat(pieces))))) {
  fs.mkdirSync(require("path").dirname(draft + "/" + path), { recursive: true });
  fs.writeFileSync(draft + "/" + path, base64, { encoding: "base64", mode });
}
if (fs.existsSync(to)) fs.rmSync(draft, { recursive: true });
else fs.renameSync(draft, to);
process.exit();`;

function filesIn(folder: string): string[] {
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && !NEVER_RUN.test(entry.name))
    .map(({ parentPath, name }) => join(parentPath, name))
    .sort();
}

function ownFiles(): string[] {
  const top = ["package.json", "bunfig.toml"].map((name) => join(packageRoot, name));
  return [...top, ...OWN.flatMap((name) => filesIn(join(packageRoot, name)))];
}

function findPackage(name: string, from: string): string {
  const folder = join(from, "node_modules", name);
  return existsSync(folder) || from === dirname(from) ? folder : findPackage(name, dirname(from));
}

/** The folders of the packages that it needs, and that those need. */
function dependencies(): string[] {
  const found = new Set([packageRoot]);
  for (const folder of found) {
    const names = Object.keys(JSON.parse(readText(join(folder, "package.json"))).dependencies ?? {});
    for (const name of names) found.add(findPackage(name, folder));
  }
  return [...found].slice(1);
}

async function pack(): Promise<Buffer> {
  const entries: [string, number, string][] = [];
  for (const file of new Set([...ownFiles(), ...dependencies().flatMap(filesIn)])) {
    // A package manager may have put a dependency in a folder further up.
    const path = relative(packageRoot, file).replace(/^(\.\.\/)+(node_modules\/)?/, "node_modules/");
    entries.push([path, (await stat(file)).mode & 0o777, await readFile(file, "base64")]);
  }
  return promisify(gzip)(JSON.stringify(entries));
}

let packed: Promise<Buffer> | undefined;
let name: Promise<string> | undefined;

export function archive(): Promise<Buffer> {
  packed ??= pack();
  return packed;
}

/** Two builds with one version number may differ, so a release is named by its files. */
async function digest(): Promise<string> {
  const hash = new Bun.SHA256();
  for (const file of ownFiles()) hash.update(await readFile(file));
  return hash.digest("hex").slice(0, 16);
}

/** All that deleg8 keeps on another machine, as a word for its shell. `owner` names this daemon's home. */
export function folderThere(owner: string): string {
  return `"$HOME/.local/state/deleg8-hosted/${owner}"`;
}

/** For `sh` on the other machine. The braces make it read the whole script before it runs any, and then no more. */
export async function startScript(owner: string): Promise<string> {
  name ??= digest();
  return `{
${readText(join(packageRoot, "server", "start", "bun.sh"))}
top=${folderThere(owner)}
root="$top/releases/${await name}"
find_program git || { echo "git is not installed there. Install it." >&2; exit 1; }
find_program bun || { echo "Bun is not installed there. Install it (https://bun.sh)." >&2; exit 1; }
(umask 77 && mkdir -p "$top/releases") && cd "$top" || exit
if [ ! -d "$root" ]; then
  printf '\\ndeleg8: lacking\\n'
  read -r size && printf 'deleg8: unpacking\\n' && "$found" -e ${shellQuote(UNPACK)} "$root" "$size" || exit
fi
exec_bun "$root/server/machine/main.ts"
}
`;
}
