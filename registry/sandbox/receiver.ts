import { type MessagePort, parentPort, receiveMessageOnPort, workerData } from "node:worker_threads";
import { type AppendBurst, joinBurst } from "../changes/append-burst.ts";
import { type Attempt, isInPrivateHome, type ReachLimits, readAttempt } from "./attempts.ts";
import { type HeldCall, PROCEED, readCall, respond } from "./held-call.ts";
import { descriptorMessage, ERRNO, memory, must, O_CLOEXEC, syscall } from "./linux.ts";

// The watcher's own thread. A signal can interrupt a call until it has been received, so this waits for nothing else.
// Calls in a "free" folder, where all may be written and nothing is recorded, are answered here. The others go to
// the daemon's main thread.

/** A watch is known by its socket. */
export type ReceiverOrder =
  | { order: "open" | "close" | "forget"; watch: number }
  /** `folder` begins with a thread's id if it is free for that thread alone. */
  | { order: "free"; watch: number; folder: string }
  | { order: "pass appends"; watch: number; path: string; burst: AppendBurst }
  | { order: "limit"; watch: number; limits: ReachLimits }
  | { order: "quit" };

export type ReceiverReport =
  | { report: "call"; watch: number; listener: number; id: bigint; call: HeldCall | Attempt }
  /** The last process of the watch has ended. */
  | { report: "idle"; watch: number }
  | { report: "file events" };

export interface Wiring {
  orders: MessagePort;
  /** An eventfd that is written to after an order which cannot wait. */
  bell: number;
  inotify: number;
}

const [EPOLL_ADD, EPOLL_DELETE, EPOLLIN, EPOLLET] = [1, 2, 1, 2 ** 31];
const [RECEIVE, SET_FLAGS, WAKE_ON_THIS_CORE] = [0xc0502100, 0x40082104, 1];
const [MSG_DONTWAIT, MSG_CMSG_CLOEXEC] = [0x40, 0x40000000];
/** x86-64 packs the struct of an event. */
const [EVENT_SIZE, EVENT_DATA] = process.arch === "x64" ? [12, 4] : [16, 8];
const MOST_EVENTS = 64;

const { orders, bell, inotify } = workerData as Wiring;
const epoll = must("epoll_create1", O_CLOEXEC);
const watches = new Map<
  number,
  { listeners: Set<number>; free: Set<string>; bursts: Map<string, AppendBurst>; limits?: ReachLimits }
>();
const allLimits = (): ReachLimits[] => [...watches.values()].flatMap(({ limits }) => limits ?? []);
const watchOf = new Map<number, number>();
const notification = memory(80);
const report = (message: ReceiverReport): void => parentPort?.postMessage(message);

function listenTo(fd: number, events: number = EPOLLIN): void {
  const event = memory(EVENT_SIZE);
  event.writeUInt32LE(events, 0);
  event.writeInt32LE(fd, EVENT_DATA);
  must("epoll_ctl", epoll, EPOLL_ADD, fd, event);
}

function drop(fd: number): void {
  syscall("epoll_ctl", epoll, EPOLL_DELETE, fd, 0);
  syscall("close", fd);
  watchOf.delete(fd);
  watches.delete(fd);
}

/** False once it is told to quit. */
function obey(): boolean {
  for (let next = receiveMessageOnPort(orders); next; next = receiveMessageOnPort(orders)) {
    const message = next.message as ReceiverOrder;
    if (message.order === "quit") return false;
    const watch = watches.get(message.watch);
    if (message.order === "free") watch?.free.add(message.folder);
    else if (message.order === "limit") Object.assign(watch ?? {}, { limits: message.limits });
    else if (message.order === "pass appends") watch?.bursts.set(message.path, message.burst);
    else if (message.order === "forget") for (const known of [watch?.free, watch?.bursts]) known?.clear();
    else if (message.order === "close") for (const fd of [...(watch?.listeners ?? []), message.watch]) drop(fd);
    else {
      watches.set(message.watch, { listeners: new Set(), free: new Set(), bursts: new Map() });
      listenTo(message.watch);
    }
  }
  return true;
}

function acceptListener(watch: number): void {
  const { message, descriptor } = descriptorMessage();
  const listener = syscall("recvmsg", watch, message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) > 0 && descriptor();
  if (!listener) return;
  syscall("ioctl", listener, SET_FLAGS, WAKE_ON_THIS_CORE);
  watches.get(watch)?.listeners.add(listener);
  watchOf.set(listener, watch);
  listenTo(listener);
}

function isIn(folders: Set<string> | undefined, path: string): boolean {
  for (let end = path.lastIndexOf("/"); end > 0; end = path.lastIndexOf("/", end - 1)) {
    if (folders?.has(path.slice(0, end))) return true;
  }
  return false;
}

/** The private home is a mount of its own, so the kernel itself refuses to move or link between it and other places. */
function needsNoJudge({ thread, path, from = path, linked }: HeldCall, watch: number): boolean {
  const { free, limits } = watches.get(watch) ?? {};
  const isFree = (end: string): boolean => isIn(free, end) || isIn(free, `${thread}${end}`);
  return (!linked && isFree(path) && isFree(from)) || [path, from].some((end) => isInPrivateHome(limits, end));
}

function receive(listener: number, watch: number): void {
  if (syscall("ioctl", listener, RECEIVE, notification.fill(0)) < 0) return;
  const id = notification.readBigUInt64LE(0);
  let call: HeldCall | Attempt | number;
  try {
    call = readAttempt(notification, watches.get(watch)?.limits, allLimits) ?? readCall(notification);
  } catch (error) {
    call = -((error as NodeJS.ErrnoException).errno ?? -ERRNO.EACCES);
  }
  if (typeof call === "number") respond(listener, id, call);
  else if ("act" in call && needsNoJudge(call, watch)) respond(listener, id, PROCEED);
  else if ("act" in call && joinBurst(watches.get(watch)?.bursts.get(call.path), call.thread, call.appendsTo))
    respond(listener, id, PROCEED);
  else report({ report: "call", watch, listener, id, call });
}

function hangUp(listener: number, watch: number): void {
  const listeners = watches.get(watch)?.listeners;
  drop(listener);
  if (listeners?.delete(listener) && listeners.size === 0) report({ report: "idle", watch });
}

listenTo(bell, EPOLLIN + EPOLLET);
listenTo(inotify, EPOLLIN + EPOLLET);
const events = memory(EVENT_SIZE * MOST_EVENTS);
for (let count = 0; obey(); count = syscall("epoll_pwait", epoll, events, MOST_EVENTS, -1, 0, 8)) {
  for (let at = 0; at < count * EVENT_SIZE; at += EVENT_SIZE) {
    const fd = events.readInt32LE(at + EVENT_DATA);
    const watch = watchOf.get(fd);
    if (fd === inotify) report({ report: "file events" });
    else if (watches.has(fd)) acceptListener(fd);
    else if (watch !== undefined) (events.readUInt32LE(at) & EPOLLIN ? receive : hangUp)(fd, watch);
  }
}
for (const fd of [epoll, bell]) syscall("close", fd);
orders.close();
