import type { Stats } from "node:fs";
import { paced } from "../pace.ts";
import type { Path } from "./byte-paths.ts";

export interface IndexEntry {
  path: Path;
  /** `MODE ID`. */
  entry: string;
  /** What the file had when it matched the entry. Git reads a file that has others to find out. */
  stats: Partial<Stats>;
}

const LONGEST_NAME = 0xfff;

/**
 * A git index of version 2 (gitformat-index(5)), from entries in git's order. Git can only learn that files match by
 * reading and filtering them all, which for LFS also stores a second copy of each. `digits` is the length of an id,
 * and the last argument gives the files' disk and owner.
 */
export async function indexOf(entries: IndexEntry[], digits: number, { dev, uid, gid }: Stats): Promise<Buffer> {
  const nameAt = 42 + digits / 2;
  const sizeOf = ({ path }: IndexEntry): number => (nameAt + path.length + 8) & ~7;
  const bytes = Buffer.alloc(entries.reduce((sum, entry) => sum + sizeOf(entry), 12));
  bytes.write("DIRC\0\0\0\x02");
  bytes.writeUInt32BE(entries.length, 8);
  let at = 12;
  await paced(entries, (each) => {
    const { ctimeMs = 0, mtimeMs = 0, ino = 0, size = 0 } = each.stats;
    const mode = Number.parseInt(each.entry, 8);
    [
      ctimeMs / 1000,
      (ctimeMs % 1000) * 1e6,
      mtimeMs / 1000,
      (mtimeMs % 1000) * 1e6,
      dev,
      ino,
      mode,
      uid,
      gid,
      size,
    ].forEach((value, index) => {
      bytes.writeUInt32BE(value >>> 0, at + 4 * index);
    });
    bytes.write(each.entry.slice(-digits), at + 40, "hex");
    bytes.writeUInt16BE(Math.min(each.path.length, LONGEST_NAME), at + nameAt - 2);
    bytes.write(each.path, at + nameAt, "latin1");
    at += sizeOf(each);
  });
  return Buffer.concat([bytes, new Bun.CryptoHasher(digits === 40 ? "sha1" : "sha256").update(bytes).digest()]);
}
