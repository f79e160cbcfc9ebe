import type { Stats } from "node:fs";
import { paced } from "../pace.ts";
import type { Path } from "./paths.ts";

export interface IndexEntry {
  path: Path;
  /** `MODE ID`. */
  entry: string;
  /** Of a file that is known to match the entry. Git reads any other file to find out. */
  stats?: Stats;
}

const LONGEST_NAME = 0xfff;

/**
 * A git index of version 2 (gitformat-index(5)), from entries in git's order. Git can only learn that files match by
 * reading and filtering them all, which for LFS also stores a second copy of each. `digits` is the length of an id.
 */
export async function indexOf(entries: IndexEntry[], digits: number): Promise<Buffer> {
  const nameAt = 42 + digits / 2;
  const sizeOf = ({ path }: IndexEntry): number => (nameAt + path.length + 8) & ~7;
  const bytes = Buffer.alloc(entries.reduce((sum, entry) => sum + sizeOf(entry), 12));
  bytes.write("DIRC\0\0\0\x02");
  bytes.writeUInt32BE(entries.length, 8);
  let at = 12;
  await paced(entries, (each) => {
    const { ctimeMs = 0, mtimeMs = 0, dev = 0, ino = 0, uid = 0, gid = 0, size = 0 } = each.stats ?? {};
    const [mode = "", id = ""] = each.entry.split(" ");
    const times = [ctimeMs, mtimeMs].flatMap((ms) => [ms / 1000, (ms % 1000) * 1e6]);
    for (const [index, value] of [...times, dev, ino, Number.parseInt(mode, 8), uid, gid, size].entries()) {
      bytes.writeUInt32BE(value >>> 0, at + 4 * index);
    }
    bytes.write(id, at + 40, "hex");
    bytes.writeUInt16BE(Math.min(each.path.length, LONGEST_NAME), at + nameAt - 2);
    bytes.write(each.path, at + nameAt, "latin1");
    at += sizeOf(each);
  });
  return Buffer.concat([bytes, new Bun.CryptoHasher(digits === 40 ? "sha1" : "sha256").update(bytes).digest()]);
}
