import { existsSync } from "node:fs";
import type { EndWrite } from "../changes/journal.ts";
import type { HeldCall } from "./held-call.ts";
import { AT_FDCWD, cString, ERRNO, memory, must, O_CLOEXEC, O_NONBLOCK, syscall } from "./linux.ts";

const [ATTRIB, CLOSE_WRITE, MOVED_FROM, MOVED_TO, CREATE, DELETE] = [0x4, 0x8, 0x40, 0x80, 0x100, 0x200];
/** Events that someone must have caused by writing. */
const WRITES = CLOSE_WRITE | MOVED_FROM | MOVED_TO | DELETE;
const IN_EXCL_UNLINK = 0x4000000;
const [F_SETSIG, F_SETLEASE, F_RDLCK, SIGURG] = [10, 1024, 0, 23];
/** The kernel reports a close a moment before the file stops counting as open. */
const CLOSING_MS = 50;

/** The event by which a call is known to have been carried out. */
const EVENT: Partial<Record<HeldCall["act"], number>> = {
  open: CLOSE_WRITE,
  create: CREATE,
  mkdir: CREATE,
  link: CREATE,
  delete: DELETE,
  rename: MOVED_TO,
  chmod: ATTRIB,
};

interface Expected {
  thread: number;
  event: number;
  /** The call has returned. Only an `open` is still expected then, until its file is closed. */
  returned: boolean;
}

/** One agent's write to one path, from its first call until the last is carried out and the file is closed. */
interface Pending {
  owner: object;
  /** Holds bytes, one to a character. */
  path: string;
  folder: number;
  expected: Expected[];
  ends: EndWrite[];
  opened: boolean;
  shared: boolean;
  recheck?: Timer;
}

/** Nothing if that cannot be told. The kernel grants a read lease only on a file that nobody has open for writing. */
function isOpenForWriting(path: string): boolean | undefined {
  const fd = syscall("openat", AT_FDCWD, cString(path), O_NONBLOCK | O_CLOEXEC);
  if (fd < 0) return fd === -ERRNO.ENOENT ? false : undefined;
  // A writer who comes during the lease causes a signal, and the usual one would end the daemon.
  syscall("fcntl", fd, F_SETSIG, SIGURG);
  const result = syscall("fcntl", fd, F_SETLEASE, F_RDLCK);
  syscall("close", fd);
  return result === 0 ? false : result === -ERRNO.EAGAIN || undefined;
}

/**
 * Finds out when the calls that the watcher let through are over, so that the journal takes each file as its writer
 * left it. Events that no call explains show that someone else wrote the file at the same time.
 */
export class WriteEnds {
  readonly inotify: number = must("inotify_init1", O_NONBLOCK | O_CLOEXEC);
  readonly #events = memory(64 * 1024);
  /** By the folder's inotify watch, which follows it through a rename, and then by name. */
  readonly #byFolder = new Map<number, Map<string, Set<Pending>>>();
  readonly #byThread = new Map<number, Set<Pending>>();
  readonly #byOwner = new Map<object, Map<string, Pending>>();

  /** A thread that makes a call is done with its last. Call this before anything else is done about it. */
  next({ thread }: HeldCall): void {
    this.readEvents();
    const earlier = this.#byThread.get(thread) ?? [];
    this.#byThread.delete(thread);
    for (const pending of earlier) this.#settle(pending, thread);
  }

  /** Expects a call to change `path`, one of its two. Put what should end with that into the list that this gives. */
  expect(owner: object, call: HeldCall, path: string): EndWrite[] {
    this.readEvents();
    const owned = this.#byOwner.getOrInsert(owner, new Map());
    const pending = owned.getOrInsertComputed(path, () => this.#add(owner, path));
    const expect = (event: number): unknown => pending.expected.push({ thread: call.thread, event, returned: false });
    if (call.act === "swap") [MOVED_FROM, MOVED_TO].forEach(expect);
    else expect(path === call.path ? (EVENT[call.act] ?? 0) : MOVED_FROM);
    pending.opened ||= call.act === "open";
    // A file that is renamed while it is open is closed under its new name.
    const source = path === call.path && call.act === "rename" ? owned.get(call.from ?? "") : undefined;
    if (source?.opened) {
      pending.opened = true;
      pending.expected.push(
        ...source.expected.filter(({ event }) => event === CLOSE_WRITE).map((open) => ({ ...open, returned: true })),
      );
    }
    this.#byThread.getOrInsert(call.thread, new Set()).add(pending);
    return pending.ends;
  }

  /** Ends those of an agent's writes that are over. If none of its processes is left, all are. */
  settle(owner: object, noneLeft = false): void {
    this.readEvents();
    for (const pending of [...(this.#byOwner.get(owner)?.values() ?? [])]) {
      if (!noneLeft) this.#settle(pending);
      else this.#end(pending);
    }
  }

  readEvents(): void {
    const events = this.#events;
    const touched = new Set<Pending>();
    for (let size = 1; size > 0; ) {
      size = syscall("read", this.inotify, events, events.length);
      for (let at = 0; at < size; at += 16 + events.readUInt32LE(at + 12)) {
        const mask = events.readUInt32LE(at + 4);
        const name = events.toString("latin1", at + 16, at + 16 + events.readUInt32LE(at + 12)).replace(/\0+$/, "");
        for (const pending of this.#byFolder.get(events.readInt32LE(at))?.get(name) ?? []) {
          const explained = pending.expected.findIndex(({ event }) => event & mask);
          if (explained >= 0) pending.expected.splice(explained, 1);
          else if (mask & WRITES) pending.shared = true;
          touched.add(pending);
        }
      }
    }
    for (const pending of touched) this.#settle(pending);
  }

  /** If the user's inotify watches are used up, a write ends with its thread's next call, or with the command. */
  #add(owner: object, path: string): Pending {
    const slash = path.lastIndexOf("/");
    const events = WRITES | CREATE | ATTRIB | IN_EXCL_UNLINK;
    const folder = syscall("inotify_add_watch", this.inotify, cString(path.slice(0, slash + 1)), events);
    const pending = { owner, path, folder, expected: [], ends: [], opened: false, shared: false };
    this.#byFolder
      .getOrInsert(folder, new Map())
      .getOrInsert(path.slice(slash + 1), new Set())
      .add(pending);
    return pending;
  }

  #settle(pending: Pending, movedOn?: number, rechecked = false): void {
    if (this.#byOwner.get(pending.owner)?.get(pending.path) !== pending) return;
    for (const call of pending.expected)
      call.returned ||= call.thread === movedOn || !existsSync(`/proc/${call.thread}`);
    if (pending.expected.some(({ returned }) => !returned)) return;
    pending.expected = pending.expected.filter(({ event }) => event === CLOSE_WRITE);
    const awaitsClose = pending.expected.length > 0;
    if (!pending.opened || !(isOpenForWriting(pending.path) ?? awaitsClose)) this.#end(pending);
    else if (awaitsClose) return;
    // As many have closed the file as the agent opened it, so someone else has it open.
    else if (rechecked) pending.shared = true;
    else pending.recheck ??= setTimeout(() => this.#recheck(pending), CLOSING_MS);
  }

  #recheck(pending: Pending): void {
    pending.recheck = undefined;
    this.readEvents();
    this.#settle(pending, undefined, true);
  }

  #end(pending: Pending): void {
    const { owner, path, folder } = pending;
    clearTimeout(pending.recheck);
    forget(this.#byOwner, owner, path);
    for (const thread of this.#byThread.keys()) forget(this.#byThread, thread, pending);
    const names = this.#byFolder.get(folder) ?? new Map();
    forget(names, path.slice(path.lastIndexOf("/") + 1), pending);
    if (names.size === 0 && this.#byFolder.delete(folder)) syscall("inotify_rm_watch", this.inotify, folder);
    for (const end of pending.ends) void end(pending.shared);
  }
}

/** Takes an item out of a collection in a map, and the collection too once it is empty. */
function forget<Key, Item>(map: Map<Key, { delete(item: Item): boolean; size: number }>, key: Key, item: Item): void {
  if (map.get(key)?.delete(item) && map.get(key)?.size === 0) map.delete(key);
}
