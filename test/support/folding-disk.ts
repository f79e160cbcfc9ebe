import { execFileSync, spawn } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, statSync } from "node:fs";
import { join } from "node:path";

const SOURCE = join(import.meta.dir, "folding-disk.c");
let mounted;

function compiled(folder) {
  const program = join(folder, `folding-disk-${Bun.hash(readFileSync(SOURCE)).toString(36)}`);
  if (existsSync(program)) return program;
  const draft = `${program}.${process.pid}`;
  execFileSync("cc", ["-O2", "-D_FILE_OFFSET_BITS=64", "-o", draft, SOURCE, "-lfuse3", "-lutf8proc"]);
  renameSync(draft, program);
  return program;
}

/**
 * A folder in `parent` on a disk that ignores letter case and how accents are composed. It lasts as long as this
 * process. GNU `mv` refuses to change only a name's spelling there, so use `git mv` or `respell`.
 */
export function foldingDisk(parent) {
  if (process.platform === "darwin") return parent;
  if (mounted) return mounted;
  mkdirSync(parent, { recursive: true });
  const [beneath, top] = [mkdtempSync(join(parent, "b")), mkdtempSync(join(parent, "f"))];
  spawn(compiled(parent), [beneath, top], { stdio: ["ignore", "ignore", "inherit"] }).unref();
  for (const deadline = Date.now() + 30_000; statSync(top).dev === statSync(parent).dev; Bun.sleepSync(5)) {
    if (Date.now() > deadline) throw new Error("The disk that ignores case was not mounted. It needs /dev/fuse.");
  }
  mounted = top;
  return top;
}

/** The command that renames a file or a folder to another spelling of its name, as `mv` does on a Mac. */
export const respell = (from, to) => `perl -e 'rename $ARGV[0], $ARGV[1] or die $!' '${from}' '${to}'`;
