import { createReadStream, readFileSync, readlinkSync } from "node:fs";
import { relative } from "node:path";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { idOf } from "../changes/kept.ts";
import { ABSENT, hasContent, partsOf } from "../changes/versions.ts";
import { lstat } from "../files.ts";
import { folderOf, inWords, type Path, toPath, toText } from "../git/byte-paths.ts";
import { asRecords, records } from "../git/git.ts";
import { paced, serially } from "../pace.ts";
import { isWithin } from "../paths.ts";
import { Refusal } from "../refusal.ts";
import type { Version } from "../schemas/edits.ts";
import type { Env } from "../schemas/home.ts";
import { asInGit } from "../worktrees/commits.ts";
import { othersWork } from "../worktrees/git-folder.ts";
import { outcomeOf } from "../worktrees/work.ts";
import type { Worktree } from "../worktrees/worktree.ts";
import type { Host } from "./host.ts";
import { type Address, type FileList, PIECE, type Placing } from "./protocol.ts";
import { secretFiles } from "./unsent-files.ts";

// Files travel as git blobs of what is on the disk, so no filter runs there and none needs its keys.

/** A list of files is cut into this many parts by folder, and only the parts that the other side lacks are sent. */
const PARTS = 64;
const AT_ONCE = 2;
let started = 0;

type Versions = Map<Path, Version>;

export interface Sending {
  /** The patterns of `send_files`. What they match goes even if it is ignored or holds a secret. */
  named: string[];
  /** The variables of `send_env`. */
  variables: Env;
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

/** The three lists of a `Placing`, and where on the disk the content with each id is. */
interface Shipment extends Record<"before" | "head" | "files", Versions> {
  sources: Map<string, Buffer>;
}

async function shipmentOf(worktree: Worktree, named: Set<Path>): Promise<Shipment> {
  const { checkout, tree } = worktree;
  const { record, listing } = await fewAtOnce("listing", () => worktree.close("stays"));
  const before: Versions = new Map(listing.entries().map(([path, { version }]) => [path, version]));
  const head = new Map([...before, ...(await othersWork(checkout, record, listing))]);
  const files = new Map([...before, ...outcomeOf(record.edits)]);
  const sources = new Map<string, Buffer>();
  for (const [path, version] of files) sources.set(partsOf(version).id, tree.file(path));
  for (const path of named) {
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
  return { before, head, files, sources };
}

/** Makes the agent's folder on the host hold what its worktree holds. Gives the paths that were left out. */
export function sendFiles(worktree: Worktree, host: Host, address: Address, sending: Sending): Promise<Path[]> {
  return worktree.exclusively(async () => {
    const { checkout } = worktree;
    const named = await namedFiles(worktree, sending.named);
    const { before, head, files, sources } = await shipmentOf(worktree, named);
    const lists = [before, head, files];
    const leftOut = new Set<Path>();
    for (const hidden of sending.never.filter((path) => isWithin(path, checkout.root))) {
      const top = toPath(relative(checkout.root, hidden));
      for (const list of lists)
        for (const path of list.keys()) if ((!top || isWithin(path, top)) && list.delete(path)) leftOut.add(top);
    }
    /** Only content that is about to leave is searched for secrets, so a second agent costs no second search. */
    const leaveOutSecrets = async (lacking: Set<string>): Promise<boolean> => {
      const leaving = new Map<string, { path: Path; version: Version; content: Buffer }>();
      for (const [path, version] of lists.flatMap((list) => [...list])) {
        const content = lacking.has(partsOf(version).id) && sources.get(partsOf(version).id);
        if (content && !named.has(path)) leaving.set(`${version} ${path}`, { path, version, content });
      }
      const secret = await secretFiles(checkout, [...leaving.values()], sending.variables);
      for (const { path, version } of secret) {
        if (files.get(path) === version) leftOut.add(path);
        for (const list of lists) if (list.get(path) === version) list.delete(path);
      }
      return secret.length > 0;
    };

    const parts = new Map<string, Buffer>();
    const listAll = async (): Promise<Placing> => ({
      ...address,
      before: await listOf(before, parts),
      head: await listOf(head, parts),
      files: await listOf(files, parts),
    });
    let placing = await listAll();
    if ((await host.ask("place", placing)).length === 0) return [...leftOut];
    // Agents that start together lack the same content, which only the first of them then sends.
    return serially(`sending to ${host.name} ${address.project}`, async () => {
      // The host first lacks the lists' parts, and then the files that they name.
      for (let sent = new Set<string>(); ; ) {
        const lacking = new Set(await host.ask("place", placing));
        if (lacking.size === 0) return [...leftOut];
        if (!lacking.isDisjointFrom(sent)) {
          const changed = [...files].filter(([, version]) => lacking.has(partsOf(version).id));
          throw new Refusal(
            "outdated",
            `These changed while they were sent: ${inWords(changed.map(([path]) => path))}. Send again.`,
            changed.map(([path]) => toText(path)),
          );
        }
        if (await leaveOutSecrets(lacking)) placing = await listAll();
        const listed = new Set(lists.flatMap((list) => [...list.values()].map((version) => partsOf(version).id)));
        await upload(host, address, blobs(lacking.intersection(listed.union(parts)), parts, sources));
        sent = sent.union(lacking);
      }
    });
  });
}

async function namedFiles({ checkout }: Worktree, patterns: string[]): Promise<Set<Path>> {
  if (patterns.length === 0) return new Set();
  const matching = patterns.map((pattern) => `--exclude=${pattern.replace(/^\.\//, "/")}`);
  return new Set(records(await checkout.git(["ls-files", "-z", "--cached", "--others", "--ignored", ...matching])));
}

async function listOf(files: Versions, parts: Map<string, Buffer>): Promise<FileList> {
  const groups = new Map<number, string[]>();
  await paced(files, ([path, version]) => {
    if (hasContent(version))
      groups.getOrInsert(Bun.hash.crc32(folderOf(path)) % PARTS, []).push(`${asInGit(version)}\t${path}`);
  });
  return [...groups.values()].map((lines) => {
    const bytes = Buffer.from(asRecords(lines.sort()), "latin1");
    const id = idOf(bytes);
    parts.set(id, bytes);
    return id;
  });
}

/** A stream for `git fast-import`. */
async function* blobs(
  ids: Set<string>,
  parts: Map<string, Buffer>,
  sources: Map<string, Buffer>,
): AsyncGenerator<Buffer> {
  for (const id of ids) {
    const file = sources.get(id);
    const stats = file && lstat(file);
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
  let [pieces, size, at] = [[] as Buffer[], 0, 0];
  const flush = async (): Promise<void> => {
    const packed = await promisify(gzip)(Buffer.concat(pieces), { level: 1 });
    await host.ask("put", { ...address, at, base64: packed.toString("base64") });
    [pieces, size, at] = [[], 0, at + size];
  };
  for await (const piece of stream) {
    pieces.push(piece);
    size += piece.length;
    if (size >= PIECE) await flush();
  }
  await flush();
  await host.ask("put", { ...address, at, base64: "" });
}
