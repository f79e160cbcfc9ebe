import { createReadStream, readFileSync, readlinkSync } from "node:fs";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { idOf } from "../changes/kept.ts";
import { ABSENT, hasContent, partsOf } from "../changes/versions.ts";
import { look } from "../files.ts";
import { folderOf, inWords, type Path, toText } from "../git/byte-paths.ts";
import { asRecords, records } from "../git/git.ts";
import { paced, serially } from "../pace.ts";
import { isWithin } from "../paths.ts";
import { Refusal } from "../refusal.ts";
import type { Version } from "../schemas/edits.ts";
import { asInGit } from "../worktrees/commits.ts";
import { othersWork } from "../worktrees/git-folder.ts";
import { outcomeOf } from "../worktrees/work.ts";
import type { Worktree } from "../worktrees/worktree.ts";
import type { Host } from "./host.ts";
import { type Address, type FileList, PIECE } from "./protocol.ts";

// Files travel as git blobs of what is on the disk, so no filter runs there and none needs its keys.

/** A list of files is cut into this many parts by folder, and only the parts that the other side lacks are sent. */
const PARTS = 64;
const AT_ONCE = 2;
let started = 0;

type Versions = Map<Path, Version>;

/** What may go besides the worktree's files, and what may not go at all. */
export interface Sending {
  /** Gitignore patterns. */
  ignored: string[];
  /** Absolute paths. */
  never: string[];
}

/** Other machines take far more turns at once than this one could get files ready for, and still answer calls. */
export function fewAtOnce<T>(kind: string, task: () => Promise<T>): Promise<T> {
  return serially(`${kind} for another machine ${started++ % AT_ONCE}`, task);
}

/** Changes whenever deleg8 has changed the worktree's files. Only the store is read, so a warm turn can afford it. */
export function stampOfFiles({ store, key }: Worktree): string {
  return Bun.hash(JSON.stringify([store.worktrees.get(key), store.journal.standing(key)])).toString(36);
}

/** Makes the agent's folder on the host hold what its worktree holds. */
export function sendFiles(worktree: Worktree, host: Host, address: Address, sending: Sending): Promise<void> {
  return worktree.exclusively(async () => {
    const { checkout, tree } = worktree;
    const { record, listing } = await fewAtOnce("listing", () => worktree.close("stays"));
    const before: Versions = new Map(listing.entries().map(([path, { version }]) => [path, version]));
    const head = new Map([...before, ...(await othersWork(checkout, record, listing))]);
    const files = new Map([...before, ...outcomeOf(record.edits)]);
    const sources = new Map<string, Buffer>();
    for (const [path, version] of files) sources.set(partsOf(version).id, tree.file(path));
    for (const path of await namedFiles(worktree, sending.ignored)) {
      if (files.has(path)) continue;
      const version = await checkout.kept.capture(checkout.file(path));
      files.set(path, version);
      sources.set(partsOf(version).id, checkout.file(path));
    }
    // What a file held before it was edited is no longer on the disk.
    const earlier = [before, head].flatMap((list) => [...list].filter(([, was]) => !sources.has(partsOf(was).id)));
    await checkout.fetch(earlier.map(([, version]) => version));
    for (const [path, version] of earlier) {
      if (checkout.kept.has(version)) sources.set(partsOf(version).id, Buffer.from(checkout.kept.file(version)));
      else for (const list of [before, head]) list.set(path, files.get(path) ?? ABSENT);
    }

    const parts = new Map<string, Buffer>();
    const never = sending.never.filter((path) => isWithin(path, checkout.root));
    const mayGo = (path: Path): boolean => !never.some((kept) => isWithin(`${checkout.root}/${toText(path)}`, kept));
    const placing = {
      ...address,
      before: await listOf(before, mayGo, parts),
      head: await listOf(head, mayGo, parts),
      files: await listOf(files, mayGo, parts),
    };
    if ((await host.ask("place", placing)).length === 0) return;
    // Agents that start together lack the same content, which only the first of them then sends.
    await serially(`sending to ${host.name} ${address.project}`, async () => {
      // The first round sends the lists' parts, and the second the files that they name.
      for (let round = 0; ; round++) {
        const lacking = await host.ask("place", placing);
        if (lacking.length === 0) return;
        if (round === 2) {
          const changed = [...files].filter(([, version]) => lacking.includes(partsOf(version).id));
          throw new Refusal(
            "outdated",
            `These changed while they were sent: ${inWords(changed.map(([path]) => path))}. Send again.`,
            changed.map(([path]) => toText(path)),
          );
        }
        await upload(host, address, blobs(lacking, parts, sources));
      }
    });
  });
}

async function namedFiles({ checkout }: Worktree, patterns: string[]): Promise<Path[]> {
  if (patterns.length === 0) return [];
  const matching = patterns.map((pattern) => `--exclude=${pattern.replace(/^\.\//, "/")}`);
  return records(await checkout.git(["ls-files", "-z", "--others", "--ignored", ...matching]));
}

async function listOf(files: Versions, mayGo: (path: Path) => boolean, parts: Map<string, Buffer>): Promise<FileList> {
  const groups = new Map<number, string[]>();
  await paced(files, ([path, version]) => {
    if (hasContent(version) && mayGo(path))
      groups.getOrInsert(Bun.hash.crc32(folderOf(path)) % PARTS, []).push(`${asInGit(version)}\t${path}`);
  });
  return [...groups.values()].map((lines) => {
    const bytes = Buffer.from(asRecords(lines.sort()), "latin1");
    const id = idOf(bytes);
    parts.set(id, bytes);
    return id;
  });
}

/** A stream for `git fast-import`. The host can ask only for what the lists name. */
async function* blobs(ids: string[], parts: Map<string, Buffer>, sources: Map<string, Buffer>): AsyncGenerator<Buffer> {
  for (const id of ids) {
    const file = sources.get(id);
    const stats = file && look(file);
    const bytes = file && stats?.isSymbolicLink() ? readlinkSync(file, "buffer") : parts.get(id);
    const size = bytes?.length ?? stats?.size;
    if (size === undefined) continue;
    yield Buffer.from(`blob\ndata ${size}\n`);
    if (bytes) yield bytes;
    else if (file && size > PIECE) yield* createReadStream(file, { end: size - 1, highWaterMark: PIECE });
    else if (file) yield readFileSync(file);
  }
}

async function upload(host: Host, address: Address, stream: AsyncIterable<Buffer>): Promise<void> {
  let [held, size, at] = [[] as Buffer[], 0, 0];
  const flush = async (): Promise<void> => {
    const packed = await promisify(gzip)(Buffer.concat(held), { level: 1 });
    await host.ask("put", { ...address, at, base64: packed.toString("base64") });
    [held, size, at] = [[], 0, at + size];
  };
  for await (const piece of stream) {
    held.push(piece);
    size += piece.length;
    if (size >= PIECE) await flush();
  }
  await flush();
  await host.ask("put", { ...address, at, base64: "" });
}
