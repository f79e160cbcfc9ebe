import { existsSync } from "node:fs";
import { inBackground } from "../background.ts";
import { type AppendBurst, takeOpens } from "../changes/append-burst.ts";
import type { EndWrite } from "../changes/journal.ts";
import { filesOpenIn } from "../changes/open-files.ts";
import { readText } from "../files.ts";
import { signatures } from "./filter.ts";
import type { HeldCall } from "./held-call.ts";
import { AT_FDCWD, cString, ERRNO, memory, must, O_CLOEXEC, O_NONBLOCK, syscall } from "./linux.ts";

const [ATTRIB, CLOSE_WRITE, MOVED_FROM, MOVED_TO, CREATE, DELETE] = [0x4, 0x8, 0x40, 0x80, 0x100, 0x200];
/** Events that someone must have caused by writing. */
const WRITES = CLOSE_WRITE | MOVED_FROM | MOVED_TO | DELETE;
const [IN_OPEN, IN_Q_OVERFLOW, IN_EXCL_UNLINK, IN_MASK_ADD] = [0x20, 0x4000, 0x4000000, 0x20000000];
const [F_SETSIG, F_SETLEASE, F_RDLCK, SIGURG] = [10, 1024, 0, 23];
/** The kernel reports a close a moment before the file stops counting as open. */
const CLOSING_MS = 50;
/** A call that fails causes no event, so its thread is looked at: soon at first, and then less and less often. */
const [FIRST_LOOK_MS, LAST_LOOK_MS] = [2, 1000];

/** A burst of appends is over when its file has been left alone for this long. */
const QUIET_MS = 50;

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

/** One agent's write to one path, from its first call until the last is carried out and the file is closed. */
interface Pending {
  owner: object;
  /** Holds bytes, one to a character. */
  path: string;
  folder: number;
  /** The events that its calls have yet to cause. An event does not say whose it is, so these are only counted. */
  expected: number[];
  /** The threads whose calls may not have returned. */
  calling: Set<number>;
  ends: EndWrite[];
  /** The threads that have opened the file, or moved it here while it was open. */
  openers: Set<number>;
  shared: boolean;
  /** When all of the agent's opens were first seen to be closed, while the file still counted as open. */
  closedAt?: number;
  /** While appends go ahead unjudged: how many of them have yet to be closed, and when the last event came. */
  burst?: AppendBurst & { unclosed: number; lastEvent: number };
  timer?: Timer;
  looks: number;
}

const folderOf = (path: string): string => path.slice(0, path.lastIndexOf("/") + 1);
const isClose = (event: number): boolean => event === CLOSE_WRITE;
const nameOf = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

/** Whether a thread has ended, or waits in a call of another kind. One that is running may be anywhere. */
function hasMovedOn(thread: number): boolean {
  const call = Number.parseInt(readText(`/proc/${thread}/syscall`), 10);
  return Number.isNaN(call) ? !existsSync(`/proc/${thread}`) : !signatures.has(call);
}

/** Nothing if that cannot be told. The kernel grants a read lease only on a file that nobody has open for writing. */
export function isOpenForWriting(path: string): boolean | undefined {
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
  readonly #bursts = new Set<Pending>();
  /** The watch of the folder where a write last ended. The next is often there too, and a new watch costs more than the write. */
  #lastFolder = -1;

  /** A thread that makes a call is done with its last. Call this before anything else is done about it. */
  next({ thread, path, from }: HeldCall): void {
    this.readEvents();
    for (const pending of this.#bursts) if (from || pending.path === path) this.#stopBurst(pending);
    const earlier = this.#byThread.get(thread) ?? [];
    this.#byThread.delete(thread);
    for (const pending of earlier) {
      pending.calling.delete(thread);
      // What has caused no event by now has failed.
      if (pending.calling.size === 0) pending.expected = pending.expected.filter(isClose);
      this.#settle(pending);
    }
    // An earlier write to the same path may be over, and only waiting to be looked at.
    for (const owned of [...this.#byOwner.values()]) {
      for (const pending of [owned.get(path), owned.get(from ?? "")]) if (pending) this.#settle(pending);
    }
  }

  /** Whether an agent has this file open for writing. */
  isOpen(owner: object, path: string): boolean {
    return Boolean(this.#byOwner.get(owner)?.get(path)?.openers.size);
  }

  /**
   * Expects a call to change `path`, one of its two, and calls `ends` when it has. Call this just before the call goes
   * ahead, or someone else's write would be taken for it.
   */
  expect(owner: object, call: HeldCall, path: string, ends: EndWrite[]): void {
    const pending = this.#pending(owner, path, folderOf(path));
    pending.ends = pending.ends.concat(ends);
    if (call.act === "open") pending.openers.add(call.thread);
    if (call.act === "swap") for (const event of [MOVED_FROM, MOVED_TO]) this.#await(pending, call, event);
    else this.#await(pending, call, path === call.path ? (EVENT[call.act] ?? 0) : MOVED_FROM);
  }

  /** Takes further appends to a file that has just been expected for parts of the same write. False if it cannot. */
  startBurst(owner: object, path: string, burst: AppendBurst): boolean {
    const pending = this.#byOwner.get(owner)?.get(path);
    if (!pending || pending.burst || pending.folder < 0) return false;
    // The kernel joins two closes unless another event lies between them, and that would hide someone else's.
    syscall("inotify_add_watch", this.inotify, cString(folderOf(path)), IN_OPEN | IN_MASK_ADD);
    pending.burst = { ...burst, unclosed: 0, lastEvent: performance.now() };
    this.#bursts.add(pending);
    return true;
  }

  #stopBurst(pending: Pending): void {
    const { burst } = pending;
    if (!burst) return;
    pending.burst = undefined;
    this.#bursts.delete(pending);
    const { opens, thread } = takeOpens(burst, "stop");
    if (thread) pending.openers.add(thread);
    for (let left = burst.unclosed + opens; left > 0; left--) this.#await(pending, { thread }, CLOSE_WRITE);
  }

  /** For a file that a rename moves while it is open, alone or in its folder. It is closed under its new name. */
  follow(owner: object, call: HeldCall, from: string, to: string, end: EndWrite): void {
    const isAlone = [call.path, call.from].includes(to);
    const source = this.#byOwner.get(owner)?.get(from);
    const pending = this.#pending(owner, to, folderOf(isAlone ? to : from));
    pending.ends.push(end);
    for (const thread of [call.thread, ...(source?.openers ?? [])]) pending.openers.add(thread);
    const opens = source?.expected.filter(isClose).length || 1;
    for (let count = 0; count < opens; count++) this.#await(pending, call, CLOSE_WRITE);
    if (source) this.#await(source, call, 0);
  }

  /** Ends those of an agent's writes that are over. If none of its processes is left, all are. */
  settle(owner: object, noneLeft = false): void {
    this.readEvents();
    for (const pending of [...(this.#byOwner.get(owner)?.values() ?? [])]) {
      this.#stopBurst(pending);
      if (!noneLeft) this.#settle(pending);
      else this.#end(pending);
    }
    this.#goOnWatching(-1);
  }

  readEvents(): void {
    const events = this.#events;
    const touched = new Set<Pending>();
    for (let size = 1; size > 0; ) {
      size = syscall("read", this.inotify, events, events.length);
      for (let at = 0; at < size; at += 16 + events.readUInt32LE(at + 12)) {
        const mask = events.readUInt32LE(at + 4);
        const name = events.toString("latin1", at + 16, at + 16 + events.readUInt32LE(at + 12)).replace(/\0+$/, "");
        if (mask & IN_Q_OVERFLOW) {
          for (const owned of this.#byOwner.values()) for (const pending of owned.values()) touched.add(pending);
          for (const pending of this.#bursts) pending.shared = true;
        }
        for (const pending of this.#byFolder.get(events.readInt32LE(at))?.get(name) ?? []) {
          const { burst } = pending;
          if (burst && mask & CLOSE_WRITE) {
            burst.unclosed += takeOpens(burst, "go on").opens;
            burst.lastEvent = performance.now();
          }
          const explained = pending.expected.findIndex((event) => event & mask);
          if (explained >= 0) pending.expected.splice(explained, 1);
          else if (burst?.unclosed && mask & CLOSE_WRITE) burst.unclosed--;
          else if (mask & WRITES) pending.shared = true;
          touched.add(pending);
        }
      }
    }
    for (const pending of touched) this.#settle(pending);
  }

  /** If the user's inotify watches are used up, a write ends with its thread's next call, or with the command. */
  #pending(owner: object, path: string, watched: string): Pending {
    return this.#byOwner.getOrInsert(owner, new Map()).getOrInsertComputed(path, () => {
      const events = WRITES | CREATE | ATTRIB | IN_EXCL_UNLINK | IN_MASK_ADD;
      const folder = syscall("inotify_add_watch", this.inotify, cString(watched), events);
      const openers = new Set<number>();
      const pending: Pending = {
        owner,
        path,
        folder,
        expected: [],
        calling: new Set(),
        ends: [],
        openers,
        shared: false,
        looks: 0,
      };
      this.#byFolder.getOrInsert(folder, new Map()).getOrInsert(nameOf(path), new Set()).add(pending);
      return pending;
    });
  }

  #await(pending: Pending, { thread }: { thread: number }, event: number): void {
    pending.expected.push(event);
    pending.calling.add(thread);
    this.#byThread.getOrInsert(thread, new Set()).add(pending);
    clearTimeout(pending.timer);
    Object.assign(pending, { looks: 0, timer: undefined, closedAt: undefined });
    this.#lookLater(pending);
  }

  #lookLater(pending: Pending): void {
    const recheck = (): void => {
      pending.timer = undefined;
      this.readEvents();
      this.#settle(pending);
    };
    pending.timer ??= setTimeout(recheck, Math.min(FIRST_LOOK_MS * 2 ** pending.looks++, LAST_LOOK_MS));
  }

  #settle(pending: Pending): void {
    if (this.#byOwner.get(pending.owner)?.get(pending.path) !== pending) return;
    const state = this.#stateOf(pending);
    if (state === "over") this.#end(pending);
    else if (state === "unsure") this.#lookLater(pending);
  }

  #stateOf(pending: Pending): "over" | "open" | "unsure" {
    if (pending.burst && performance.now() - pending.burst.lastEvent < QUIET_MS) return "unsure";
    this.#stopBurst(pending);
    const { path, openers, expected, calling } = pending;
    for (const thread of calling) if (expected.length === 0 || hasMovedOn(thread)) calling.delete(thread);
    if (calling.size > 0) return "unsure";
    const awaitsClose = expected.some(isClose);
    if (openers.size === 0 || !(isOpenForWriting(path) ?? awaitsClose)) return "over";
    if (awaitsClose) return "open";
    pending.closedAt ??= performance.now();
    if (performance.now() - pending.closedAt < CLOSING_MS) return "unsure";
    // It has been closed as often as the agent opened it, and is still open. So someone else has had it open too.
    pending.shared = true;
    return openers.values().some((thread) => filesOpenIn(thread).includes(path)) ? "open" : "over";
  }

  #end(pending: Pending): void {
    const { owner, path, folder } = pending;
    clearTimeout(pending.timer);
    deleteFrom(this.#byOwner, owner, path);
    for (const thread of this.#byThread.keys()) deleteFrom(this.#byThread, thread, pending);
    const names = this.#byFolder.get(folder) ?? new Map();
    deleteFrom(names, nameOf(path), pending);
    if (names.size === 0 && this.#byFolder.delete(folder)) this.#goOnWatching(folder);
    for (const end of pending.ends) inBackground(end(pending.shared));
  }

  #goOnWatching(folder: number): void {
    const last = this.#lastFolder;
    if (last >= 0 && last !== folder && !this.#byFolder.has(last)) syscall("inotify_rm_watch", this.inotify, last);
    this.#lastFolder = folder;
  }
}

/** Takes an item out of a collection in a map, and the collection too once it is empty. */
function deleteFrom<Key, Item>(
  map: Map<Key, { delete(item: Item): boolean; size: number }>,
  key: Key,
  item: Item,
): void {
  if (map.get(key)?.delete(item) && map.get(key)?.size === 0) map.delete(key);
}
