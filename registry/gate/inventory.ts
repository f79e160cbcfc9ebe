import { entriesOf, look } from "../files.ts";
import { paced } from "../pace.ts";
import { RESERVED } from "./bounds.ts";
import { type Entry, entryOf, stampOf } from "./copies.ts";
import { Hints } from "./hints.ts";
import { MOST_LISTED } from "./layout.ts";

/** Up to here, reading everything is quicker than listening. */
const READ_WHOLE = 500;

export interface Change {
  path: string;
  before: Entry | undefined;
  after: Entry | undefined;
}

/** The entries of some folders, and some single paths, as they were last seen. */
export class Inventory {
  /** Grows with each change that could call for other mounts. */
  shape = 0;
  readonly #folders = new Map<string, Map<string, Entry>>();
  readonly #singles = new Map<string, Entry | undefined>();
  readonly #unwatched = new Set<string>();
  readonly #scratch: string;
  #hints: Hints | undefined;
  #size = 0;

  constructor(scratch: string) {
    this.#scratch = scratch;
  }

  close(): void {
    this.#hints?.close();
  }

  /** Starts to follow more folders and paths, and gives what is there. */
  async add(folders: string[], singles: string[]): Promise<Change[]> {
    const found: Change[] = [];
    for (const path of singles.filter((single) => !this.#singles.has(single))) {
      this.#singles.set(path, undefined);
      this.#checkSingle(path, found);
    }
    const fresh = folders.filter((folder) => !this.#folders.has(folder));
    await paced(fresh, (folder) => {
      this.#folders.set(folder, new Map());
      this.#unwatched.add(folder);
    });
    await this.#read(fresh, found);
    // FSEvents on macOS reports too late and in no set order.
    if (this.#size > READ_WHOLE && process.platform === "linux") this.#hints ??= new Hints(this.#scratch);
    return found;
  }

  /** What changed since the last look. */
  async changes(): Promise<Change[]> {
    const changes: Change[] = [];
    const suspects = await this.#hints?.take();
    for (const [folder, names] of suspects ?? []) for (const name of names) this.#check(folder, name, changes);
    await this.#read([...(suspects ? this.#unwatched : this.#folders.keys())], changes);
    const seen = new Set(changes.map(({ path }) => path));
    const singles: Change[] = [];
    for (const path of this.#singles.keys()) this.#checkSingle(path, singles);
    return changes.concat(singles.filter(({ path }) => !seen.has(path)));
  }

  async #read(folders: string[], changes: Change[]): Promise<void> {
    await paced(this.#namesIn(folders), ([folder, name]) => name && this.#check(folder, name, changes));
  }

  *#namesIn(folders: string[]): Generator<[string, string?]> {
    for (const folder of folders) {
      const known = this.#folders.get(folder);
      if (!known) continue;
      // Listening starts before the reading, so that nothing falls between them.
      this.#hints?.watch(folder);
      if (this.#hints?.watches(folder)) this.#unwatched.delete(folder);
      yield [folder];
      const gone = new Set(known.keys());
      for (const { name } of entriesOf(folder)) {
        gone.delete(name);
        yield [folder, name];
      }
      for (const name of gone) yield [folder, name];
    }
  }

  #checkSingle(path: string, changes: Change[]): void {
    const [before, stats] = [this.#singles.get(path), look(path)];
    if (stampOf(stats) === before?.stamp) return;
    const after = stats && entryOf(path, stats);
    this.#singles.set(path, after);
    changes.push({ path, before, after });
  }

  #check(folder: string, name: string, changes: Change[], stats = look(`${folder}/${name}`) ?? null): void {
    const path = `${folder}/${name}`;
    const entries = this.#folders.get(folder);
    const before = entries?.get(name);
    if (!entries || stampOf(stats ?? undefined) === before?.stamp) return;
    const after = stats ? entryOf(path, stats) : undefined;
    if (after) entries.set(name, after);
    else entries.delete(name);
    this.#size += Number(!before) - Number(!after);
    const isFolder = before?.isFolder || after?.isFolder;
    const cameOrWent = !(before && after) && entries.size <= MOST_LISTED;
    if ((isFolder || cameOrWent) && !RESERVED.has(name)) this.shape++;
    changes.push({ path, before, after });
    if (isFolder) this.#replaced(path, after?.isFolder === true, changes);
  }

  /** A watcher follows a folder that is moved away, and hears nothing of the one that takes its place. */
  #replaced(folder: string, exists: boolean, changes: Change[]): void {
    const entries = this.#folders.get(folder);
    if (!entries) return;
    this.#hints?.unwatch(folder);
    this.#unwatched.add(folder);
    for (const name of [...entries.keys()]) this.#check(folder, name, changes, exists ? undefined : null);
  }
}
