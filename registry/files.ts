import { type Dirent, lstatSync, readdirSync, readFileSync, type Stats, statSync } from "node:fs";
import { rename, writeFile } from "node:fs/promises";

/** Reading a pipe that has a file's name would never return. */
export function readText(path: string): string {
  try {
    return statSync(path).isFile() ? readFileSync(path, "utf8") : "";
  } catch {
    return "";
  }
}

/** None if the folder is missing, is a file, or is closed to this user. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "EACCES"].includes((error as NodeJS.ErrnoException).code ?? "")) return [];
    throw error;
  }
}

/** A link to a folder has none, so that a walk stays in its tree. */
export function entriesOf(folder: string): Dirent[] {
  try {
    return lstat(folder)?.isDirectory() ? readdirSync(folder, { withFileTypes: true }) : [];
  } catch {
    return [];
  }
}

/** What is at a path, without following a link there. Its folder may be closed, or have been replaced just now. */
export function lstat(path: string | Buffer): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** A reader, or a program that runs the file, gets the old one or the new one and never a part. */
export async function writeWhole(file: string, content: string | Uint8Array, mode = 0o600): Promise<void> {
  const draft = `${file}.${crypto.randomUUID()}`;
  await writeFile(draft, content, { mode });
  await rename(draft, file);
}
