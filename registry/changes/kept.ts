import {
  constants,
  linkSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  type Stats,
  writeFileSync,
} from "node:fs";
import { copyFile, type FileHandle, open, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { lstat, namesIn } from "../files.ts";
import type { Git } from "../git/git.ts";
import { inParallel, paced } from "../pace.ts";
import { Refusal } from "../refusal.ts";
import type { Version } from "../schemas/edits.ts";
import { limits, pastLimit } from "../schemas/limits.ts";
import type { Store } from "../store/store.ts";
import { joinTails, readHeader, TAIL, tailFile } from "./tails.ts";
import { ABSENT, hasContent, modeOf, partsOf, stampOf } from "./versions.ts";

/** Up to this size a copy costs too little to be worth saving. */
export const TINY: number = 2 ** 16;
/** Up to this size a file is read in one go. A larger one is read in pieces, and other calls go on between them. */
export const SMALL: number = 2 ** 20;
/** A larger file is never shown in a diff, so it is copied only when it would otherwise be lost. */
export const HUGE: number = 32 * 2 ** 20;
const MOST_READS = 3;
const DRAFT = "draft-";
const FETCHED_AT_ONCE = 200;

/**
 * What happens to a file after it has been kept, which decides how it is kept:
 * - `changes`: it is copied, or cloned where the disk can.
 * - `goes`: it is about to be deleted or replaced, and no program has it open for writing, so a link to it is enough.
 * - `stays`: it remains on the disk, so a huge one is not kept.
 */
export type Afterwards = "changes" | "goes" | "stays";

const hasher = (size: number): Bun.CryptoHasher => new Bun.CryptoHasher("sha1").update(`blob ${size}\0`);

export const idOf = (bytes: Uint8Array): string => hasher(bytes.length).update(bytes).digest("hex");

/** Feeds the next `size` bytes of a file to each of the hashers. */
async function feed(handle: FileHandle, size: number, ...hashers: Bun.CryptoHasher[]): Promise<void> {
  const piece = Buffer.allocUnsafe(SMALL);
  for (let left = size; left > 0; left -= SMALL) {
    const { bytesRead } = await handle.read(piece, 0, Math.min(left, SMALL));
    for (const hash of hashers) hash.update(piece.subarray(0, bytesRead));
  }
}

async function idOfLarge(file: Buffer | string, size: number): Promise<string> {
  const hash = hasher(size);
  await using handle = await open(file, "r");
  await feed(handle, size, hash);
  return hash.digest("hex");
}

/** The content that `undo`, `redo` and diffs need, exactly as it was: a folder of files that are named by their ids. */
export class Kept {
  #bytes: number | undefined;
  #drafts = 0;
  #protectors = 0;
  /** Ids that were given out and may not be in the store yet, which a sweep must leave. */
  readonly #recent = new Set<string>();
  /** The ids of large files by stamp and change time, since a database is opened far more often than it changes. */
  readonly #known = new Map<string, string>();
  /** By path, the content that a file may have grown from. */
  readonly #bases = new Map<string, string>();
  #sweeping: Promise<void> | undefined;
  /** Whether something may have stopped being wanted since the last sweep. */
  untidy = true;

  constructor(
    readonly folder: string,
    private readonly store: Store,
    private readonly cap: number = limits.keptBytes.most,
  ) {}

  /** A sweep deletes content that the store does not name. While this is held, it leaves what is kept or read meanwhile. */
  protect(): Disposable {
    this.#protectors++;
    this.untidy = true;
    return {
      [Symbol.dispose]: (): void => {
        if (--this.#protectors === 0) this.#recent.clear();
      },
    };
  }

  /** Where the content lies whole. If it is kept as a tail, it is put together there until the next sweep. */
  file(version: Version): string {
    const { id } = partsOf(version);
    const file = join(this.folder, id);
    if (hasContent(version) && this.#sizeOf(id) !== undefined && !lstat(file)) {
      const draft = this.draft();
      joinTails(this.#parts(id), draft);
      renameSync(draft, file);
    }
    return file;
  }

  /** The same, if the content is there and small enough to be read whole or shown in a diff. */
  readableFile(version: Version): string | undefined {
    const file = this.file(version);
    return (lstat(file)?.size ?? Infinity) <= HUGE ? file : undefined;
  }

  /** The files that make up some content: a whole one, and then the tails that continue it. */
  #parts(id: string): string[] {
    const file = join(this.folder, id);
    const header = readHeader(file);
    return header ? [...this.#parts(header.base), file + TAIL] : [file];
  }

  /** One that has another link may still be changed through that, and a power cut may leave one short. Neither counts. */
  has(version: Version, size?: number): boolean {
    const kept = hasContent(version) ? this.#sizeOf(partsOf(version).id) : undefined;
    return kept !== undefined && kept === (size ?? kept);
  }

  #sizeOf(id: string): number | undefined {
    const file = join(this.folder, id);
    if (this.#protectors > 0) this.#recent.add(id);
    const header = readHeader(file);
    if (header && this.#sizeOf(header.base) !== undefined) return header.size;
    const stats = lstat(file);
    return stats?.nlink === 1 ? stats.size : undefined;
  }

  /** Makes this content survive a power cut, as far as it is kept. */
  async flush(versions: Version[]): Promise<void> {
    const files = new Set(versions.filter(hasContent).flatMap((version) => this.#parts(partsOf(version).id)));
    if (files.size === 0) return;
    await inParallel([...files, this.folder], async (file) => {
      await using handle = await open(file, "r").catch(() => undefined);
      await handle?.sync();
    });
  }

  /** For a file that was to go and has stayed. A link to it would keep nothing, and would show in its count of links. */
  unlink(version: Version, stayed: Stats): void {
    const file = join(this.folder, partsOf(version).id);
    const kept = stayed.nlink > 1 && hasContent(version) ? lstat(file) : undefined;
    if (kept?.ino === stayed.ino && kept.dev === stayed.dev) rmSync(file, { force: true });
  }

  /** A name for a temporary file or folder, which a later sweep removes if a crash leaves it. */
  draft(): string {
    return join(this.folder, `${DRAFT}${process.pid}-${++this.#drafts}`);
  }

  /** What is at `file` now. Given `afterwards`, its content is kept too, or this rejects. */
  async capture(file: Buffer, afterwards?: Afterwards, reads = 1): Promise<Version> {
    const stats = lstat(file);
    if (stats?.isDirectory()) return modeOf(stats);
    if (!stats?.isFile() && !stats?.isSymbolicLink()) return ABSENT;
    try {
      if (!afterwards || stats.size <= TINY) return await this.#captureWhole(file, stats, afterwards, reads);
      const grown = await this.#captureTail(file, stats);
      const version = grown ?? (await this.#captureWhole(file, stats, afterwards, reads));
      if (!grown && this.has(version)) this.#bases.set(file.toString("latin1"), partsOf(version).id);
      return version;
    } catch (error) {
      if (reads < MOST_READS && lstat(file)?.ctimeMs !== stats.ctimeMs)
        return this.capture(file, afterwards, reads + 1);
      throw error;
    }
  }

  /** Gives the id. */
  async put(bytes: Uint8Array): Promise<string> {
    const id = idOf(bytes);
    if (this.#sizeOf(id) !== bytes.length) await this.#write(id, bytes);
    return id;
  }

  #write(name: string, bytes: Uint8Array): Promise<string> {
    return this.#add(bytes.length, (draft) => {
      writeFileSync(draft, bytes, { mode: 0o600 });
      return name;
    });
  }

  /** Keeps only what has been added to a file, if it still begins with content that is kept. */
  async #captureTail(file: Buffer, stats: Stats): Promise<Version | undefined> {
    const base = this.#bases.get(file.toString("latin1"));
    const start = base && this.#sizeOf(base);
    if (!start || stats.size <= start || stats.size - start > HUGE) return undefined;
    const [whole, beginning, added] = [hasher(stats.size), hasher(start), Buffer.alloc(stats.size - start)];
    await using handle = await open(file, "r");
    await feed(handle, start, whole, beginning);
    const { bytesRead } = await handle.read(added, 0, added.length);
    if (beginning.digest("hex") !== base || bytesRead < added.length) return undefined;
    const id = whole.update(added).digest("hex");
    if (this.#sizeOf(id) !== stats.size) await this.#write(id + TAIL, tailFile(base, stats.size, added));
    // Nothing continues a short tail, which keeps the parts of a file few.
    if (added.length > TINY) this.#bases.set(file.toString("latin1"), id);
    return `${modeOf(stats)} ${id}`;
  }

  async #captureWhole(file: Buffer, stats: Stats, afterwards: Afterwards | undefined, reads: number): Promise<Version> {
    if (stats.size <= SMALL) {
      const bytes = stats.isFile() ? readFileSync(file) : readlinkSync(file, "buffer");
      return `${modeOf(stats)} ${afterwards ? await this.put(bytes) : idOf(bytes)}`;
    }
    const [mode, key] = [modeOf(stats), `${stampOf(stats)}:${stats.ctimeMs}`];
    const id = this.#known.get(key) ?? (await idOfLarge(file, stats.size));
    const isSame = (): boolean => lstat(file)?.ctimeMs === stats.ctimeMs;
    if (isSame()) this.#known.set(key, id);
    else if (reads < MOST_READS) return this.capture(file, afterwards, reads + 1);
    if (!afterwards || (afterwards === "stays" && stats.size > HUGE) || this.has(`${mode} ${id}`, stats.size))
      return `${mode} ${id}`;

    const copy = async (draft: string): Promise<string> => {
      await copyFile(file, draft, constants.COPYFILE_FICLONE);
      return isSame() ? id : idOfLarge(draft, lstat(draft)?.size ?? 0);
    };
    const link = (draft: string): Promise<string> =>
      Promise.try(linkSync, file, draft).then(
        () => id,
        () => copy(draft),
      );
    return `${mode} ${await this.#add(stats.size, afterwards === "goes" && stats.nlink === 1 && isSame() ? link : copy)}`;
  }

  async #add(size: number, write: (draft: string) => string | Promise<string>): Promise<string> {
    if (this.#bytes === undefined || this.#bytes + size > this.cap) await this.sweep();
    if ((this.#bytes ?? 0) + size > this.cap) {
      throw new Refusal("past_limit", `that would be ${pastLimit("keptBytes")}. Stop agents, or lower keep_days`);
    }
    const draft = this.draft();
    try {
      const id = await write(draft);
      this.#recent.add(id);
      renameSync(draft, join(this.folder, id));
      this.#bytes = (this.#bytes ?? 0) + size;
      return id;
    } finally {
      // A rename onto another link to the same file leaves both.
      rmSync(draft, { force: true });
    }
  }

  /** Takes from a repository the content that is not kept here, as far as it has it. */
  async fetch(versions: Version[], git: Git): Promise<void> {
    const lacking = versions.filter((version) => hasContent(version) && !this.has(version));
    const lines = (ids: string[]): { input: string } => ({ input: ids.map((id) => `${id}\n`).join("") });
    if (lacking.length === 0) return;
    const found = await git(["cat-file", "--batch-check"], lines([...new Set(lacking.map((v) => partsOf(v).id))]));
    const all = [...found.matchAll(/^(\w+) blob (\d+)$/gm)].map(([, id = "", size]) => ({ id, size: Number(size) }));
    const { huge = [], blobs = [] } = Object.groupBy(all, ({ size }) => (size > HUGE ? "huge" : "blobs"));
    for (const { id, size } of huge)
      await this.#add(size, (into) => git(["cat-file", "blob", id], { into }).then(() => id));
    while (blobs.length > 0) {
      let room = HUGE;
      const fits = blobs.findIndex(({ size }, at) => {
        room -= size;
        return at > 0 && (room < 0 || at === FETCHED_AT_ONCE);
      });
      const batch = blobs.splice(0, fits < 0 ? Infinity : fits);
      const output = await git(["cat-file", "--batch="], lines(batch.map(({ id }) => id)));
      let at = 1;
      for (const { size } of batch) {
        await this.put(Buffer.from(output.slice(at, at + size), "latin1"));
        at += size + 2;
      }
    }
  }

  /** Deletes what the store no longer names, and counts what is left. Those who ask meanwhile share the sweep. */
  sweep(): Promise<void> {
    this.#sweeping ??= this.#sweep().finally(() => {
      this.#sweeping = undefined;
    });
    return this.#sweeping;
  }

  async #sweep(): Promise<void> {
    using _ = this.protect();
    const wanted = new Set(this.store.journal.wanted().map((version) => partsOf(version).id));
    const names = new Set(namesIn(this.folder));
    // A set's loop also visits what is added to it.
    for (const id of wanted) if (names.has(id + TAIL)) wanted.add(readHeader(join(this.folder, id))?.base ?? id);
    for (const [path, id] of this.#bases) {
      const base = this.#parts(id)
        .map((part) => basename(part, TAIL))
        .findLast((part) => wanted.has(part) || this.#recent.has(part));
      if (base) this.#bases.set(path, base);
      else this.#bases.delete(path);
    }
    const stale: string[] = [];
    let bytes = 0;
    await paced(names, (name) => {
      const [file, id] = [join(this.folder, name), name.replace(TAIL, "")];
      const isSpare = names.has(name + TAIL) && this.#parts(id).length > 1 && this.#parts(id).every(lstat);
      if ((wanted.has(id) && !isSpare) || this.#recent.has(id)) bytes += lstat(file)?.size ?? 0;
      else if (!name.startsWith(DRAFT)) rmSync(file, { force: true });
      else if (!name.startsWith(`${DRAFT}${process.pid}-`)) stale.push(file);
    });
    for (const file of stale) await rm(file, { recursive: true, force: true });
    this.#bytes = bytes;
    this.#known.clear();
    this.untidy = this.#recent.size > 0;
  }
}
