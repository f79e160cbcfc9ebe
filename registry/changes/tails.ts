import { appendFileSync, closeSync, constants, copyFileSync, openSync, readFileSync, readSync } from "node:fs";
import { lstat } from "../files.ts";

// Content that is other kept content with more at its end is kept as a tail: a file named `ID.tail`, which holds a
// header and the added bytes. The header gives the id of the content that it continues, and the size of the whole.

export const TAIL = ".tail";
const HEADER = 64;

export function tailFile(base: string, size: number, added: Uint8Array): Buffer {
  return Buffer.concat([Buffer.from(`${base} ${size}`.padEnd(HEADER)), added]);
}

/** Nothing if this content is not kept as a tail. `file` is where it would be kept whole. */
export function readHeader(file: string): { base: string; size: number } | undefined {
  if (!lstat(file + TAIL)) return undefined;
  const [header, descriptor] = [Buffer.alloc(HEADER), openSync(file + TAIL, "r")];
  readSync(descriptor, header);
  closeSync(descriptor);
  const [, base, size] = /^(\w{40}) (\d+)/.exec(header.toString()) ?? [];
  return base ? { base, size: Number(size) } : undefined;
}

/** Writes a whole file and the tails that continue it, in their order, as one file. */
export function joinTails([whole = "", ...tails]: string[], into: string): void {
  copyFileSync(whole, into, constants.COPYFILE_FICLONE);
  for (const tail of tails) appendFileSync(into, readFileSync(tail).subarray(HEADER));
}
