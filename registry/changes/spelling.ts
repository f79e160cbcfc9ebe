import { readdirSync } from "node:fs";
import { basename } from "node:path";
import { lstat } from "../files.ts";
import { folderOf, onDisk, type Path, toText } from "../git/byte-paths.ts";

// A Mac's disk finds a name in any letter case, and with its accents composed or decomposed. Only a folder's listing
// tells which spelling is there.

const MOST_LISTINGS = 1000;
/** A folder that changed more recently could change again and keep its time, as some disks count in whole seconds. */
const SETTLED_MS = 2000;

interface Listing {
  changed: number;
  names: Set<string>;
  byFolded?: Map<string, string>;
}

const listings = new Map<string, Listing>();

export const folded = (name: string): string => toText(name).normalize("NFD").toUpperCase().toLowerCase();
const inOtherCase = (path: Path): Path => (path === path.toUpperCase() ? path.toLowerCase() : path.toUpperCase());

function listingOf(folder: Buffer): Listing {
  const [key, changed] = [folder.toString("latin1"), lstat(folder)?.ctimeMs ?? 0];
  const known = listings.get(key);
  if (known?.changed === changed) return known;
  const listing = { changed, names: new Set(readdirSync(folder, "latin1")) };
  if (listings.size >= MOST_LISTINGS) listings.clear();
  if (Date.now() - changed > SETTLED_MS) listings.set(key, listing);
  return listing;
}

function nameIn(folder: Buffer, name: string): string {
  try {
    const listing = listingOf(folder);
    if (listing.names.has(name)) return name;
    listing.byFolded ??= new Map(listing.names.values().map((each) => [folded(each), each]));
    return listing.byFolded.get(folded(name)) ?? name;
  } catch {
    // The folder is closed to this user, or has gone just now.
    return name;
  }
}

/** A path with each of its names that exists spelled as the disk has it. */
export function spelled(root: string, path: Path): Path {
  if (!/[a-zA-Z\x80-\xff]/.test(path)) return path;
  const exists = lstat(onDisk(root, path)) !== undefined;
  if (exists && !/[\x80-\xff]/.test(path) && !lstat(onDisk(root, inOtherCase(path)))) return path;
  const folder = spelled(root, folderOf(path));
  const name = exists ? nameIn(onDisk(root, folder), basename(path)) : basename(path);
  return folder ? `${folder}/${name}` : name;
}
