import { readdirSync, readlinkSync } from "node:fs";
import { readText } from "../files.ts";
import { isWithin } from "../paths.ts";
import { askingCalls, O_PATH, type Reaching, reachingCalls, signatures, WRITING } from "./filter.ts";
import { DONE, LONGEST_ADDRESS, PROCEED, readMemory, readPath, resolve, restartAfterHandler } from "./held-call.ts";
import { isLoopback } from "./hosts.ts";
import { AF_UNIX, AT_FDCWD, ERRNO, memory, numberOf, syscall, TAG_LIMIT } from "./linux.ts";
import { type Access, accessIn } from "./plan.ts";

// Runs in the watcher's thread, and answers there all that an agent may do.

/** What one agent's processes may not reach. Paths hold bytes, one to a character. */
export interface ReachLimits {
  /** Every process under the watch has this as a resource limit, which it cannot shed as it can its environment. */
  limitTag: number;
  /** In the environment of the programs that start its commands. */
  tag: string;
  openNetwork: boolean;
  /** Ports on loopback that lead off this machine. */
  closedPorts: number[];
  proxyPort?: number;
  /** All that is hidden or absent lies in these. */
  hidden: string[];
  /** A private folder is mounted on the home, so what is absent there is the agent's own to use. */
  hasPrivateHome: boolean;
  /** The absent folders that may be listed all the same. */
  onWay: Set<string>;
  entries: Map<string, Access>;
}

/** A call that goes past the limits. */
export type Attempt = { thread: number } & (
  | { kind: "address"; host: string; port: number }
  | { kind: "socket" | "read"; path: string }
  | { kind: "signal"; target: number }
);

const [AF_INET, AF_INET6] = [2, 10];
const MMSGHDR_SIZE = 64n;
const MOST_MESSAGES = 1024;
const ESRCH = 3;
const SYSTEM = /^\/(usr\/(?!home\/)|lib|etc\/|bin\/)/;
const limit = memory(16);
const ownPids = readlinkSync("/proc/self/ns/pid");

function concealment({ hidden, entries }: ReachLimits, path: string): Access | undefined {
  return hidden.some((folder) => isWithin(path, folder)) ? accessIn(entries, path) : undefined;
}

export function isInPrivateHome(limits: ReachLimits | undefined, path: string): boolean {
  return !!limits?.hasPrivateHome && concealment(limits, path) === "absent";
}

function judgePath(thread: number, kind: "socket" | "read", path: string, limits: ReachLimits): Attempt | number {
  const access = concealment(limits, path);
  if (access === "hidden") return { thread, kind, path };
  return access === "absent" && !limits.hasPrivateHome && !limits.onWay.has(path) ? ERRNO.ENOENT : PROCEED;
}

function hostAt(address: Buffer): string {
  if (address.readUInt16LE(0) === AF_INET) return address.subarray(4, 8).join(".");
  const hex = address.toString("hex", 8, 24);
  if (hex.startsWith(`${"0".repeat(20)}ffff`)) return address.subarray(20, 24).join(".");
  return new URL(`http://[${hex.replace(/.{4}(?!$)/g, "$&:")}]`).hostname.slice(1, -1);
}

function judgeAddress(
  thread: number,
  at: bigint,
  size: number,
  limits: ReachLimits,
  all: () => ReachLimits[],
): Attempt | number {
  if (at === 0n || size < 3) return PROCEED;
  const address = readMemory(thread, at, Math.min(size, LONGEST_ADDRESS));
  if (typeof address === "number") return address;
  const family = address.readUInt16LE(0);
  if (family === AF_UNIX) {
    const name = address.toString("latin1", 2).replace(/(?<!^)\0.*/s, "");
    // A desktop's bus may have a name that is no file.
    if (name.startsWith("\0"))
      return name.includes("/dbus-") ? { thread, kind: "socket", path: name.slice(1) } : PROCEED;
    const found = resolve(thread, name.startsWith("/") ? name : `/proc/${thread}/cwd/${name}`, true);
    return typeof found === "number" ? PROCEED : judgePath(thread, "socket", found.path, limits);
  }
  if (limits.openNetwork || (family !== AF_INET && family !== AF_INET6)) return PROCEED;
  const [host, port] = [hostAt(address), address.readUInt16BE(2)];
  const leadsOut = limits.closedPorts.includes(port) || all().some((other) => other.proxyPort === port);
  return isLoopback(host) && (port === limits.proxyPort || !leadsOut)
    ? PROCEED
    : { thread, kind: "address", host, port };
}

function isOwn(pid: number, { limitTag, tag }: ReachLimits): boolean {
  const hasLimitTag =
    syscall("prlimit64", pid, TAG_LIMIT, 0, limit) === 0 && Number(limit.readBigUInt64LE(8)) === limitTag;
  return hasLimitTag || readText(`/proc/${pid}/environ`).includes(`${tag}=1`);
}

/** `target` is as `kill` takes it: a process, or a group if it is not positive. */
function judgeSignal(thread: number, target: number, signal: number, limits: ReachLimits): Attempt | number {
  // A process in a namespace that a command has made can name only others in there.
  if (readlinkSync(`/proc/${thread}/ns/pid`) !== ownPids) return PROCEED;
  const refused: Attempt = { thread, kind: "signal", target };
  if (target > 0) return isOwn(target, limits) ? PROCEED : syscall("getpgid", target) < 0 ? ESRCH : refused;
  if (target === -1) return refused;
  const group = -target || syscall("getpgid", thread);
  const members = readdirSync("/proc")
    .map(Number)
    .filter((pid) => pid && syscall("getpgid", pid) === group);
  const own = members.filter((pid) => isOwn(pid, limits));
  if (own.length === members.length) return PROCEED;
  if (own.length === 0) return refused;
  // A backend may share a group with its commands, so the agent's part of it is signalled from here.
  for (const pid of own) syscall("kill", pid, signal);
  return DONE;
}

function judgeRead(thread: number, folder: number, at: bigint, limits: ReachLimits): Attempt | number {
  const path = readPath(thread, at);
  if (typeof path === "number") return path === ERRNO.EPERM ? ERRNO.EACCES : PROCEED;
  const start = path.startsWith("/") ? "" : `/proc/${thread}/${folder === AT_FDCWD ? "cwd" : `fd/${folder}`}/`;
  const found = resolve(thread, start + path, true);
  if (typeof found === "number" || !found.stats) return PROCEED;
  // Others' environments hold the variables that were withheld. `ps` does without them.
  const pid = /^\/proc\/(\d+)\/(task\/\d+\/)?environ$/.exec(found.path)?.[1];
  if (pid && !isOwn(Number(pid), limits)) return ERRNO.EACCES;
  return judgePath(thread, "read", found.path, limits);
}

/** A program that has seen a file expects to open it, so what is absent must be missing here too. */
function judgeExistence(thread: number, at: bigint, limits: ReachLimits): number {
  const path = readPath(thread, at);
  // Most of these calls are about the project's own files or the system's. What is hidden still cannot be opened.
  if (typeof path === "number" || !/^(\/|\.\.)/.test(path)) return PROCEED;
  if (SYSTEM.test(path) && !concealment(limits, path)) return PROCEED;
  const found = resolve(thread, path.startsWith("/") ? path : `/proc/${thread}/cwd/${path}`, false);
  return typeof found !== "number" && judgePath(thread, "read", found.path, limits) === ERRNO.ENOENT
    ? ERRNO.ENOENT
    : PROCEED;
}

/** Judges a held call that changes no file. Gives nothing for one that may. `all` gives every agent's limits. */
export function readAttempt(
  notification: Buffer,
  limits: ReachLimits | undefined,
  all: () => ReachLimits[],
): Attempt | number | undefined {
  const [thread, number] = [notification.readUInt32LE(8), notification.readInt32LE(16)];
  const integer = (place: number): number => notification.readInt32LE(32 + 8 * place);
  const pointer = (place: number): bigint => notification.readBigUInt64LE(32 + 8 * place);
  if (number === numberOf("rt_sigaction")) return restartAfterHandler(notification);
  const asked = askingCalls.get(number);
  if (asked !== undefined) return limits ? judgeExistence(thread, pointer(asked), limits) : PROCEED;
  const call: Reaching | undefined = reachingCalls.get(number);
  if (!call) {
    const { act, flags, at: [folder, path] = [] } = signatures.get(number) ?? {};
    if (act !== "open" || flags === undefined || integer(flags) & WRITING) return undefined;
    if (!limits || integer(flags) & O_PATH) return PROCEED;
    return judgeRead(thread, typeof folder === "number" ? integer(folder) : AT_FDCWD, pointer(path ?? 0), limits);
  }
  if (!limits) return PROCEED;
  switch (call) {
    case "connect":
      return judgeAddress(thread, pointer(1), integer(2), limits, all);
    case "sendto":
      return judgeAddress(thread, pointer(4), integer(5), limits, all);
    case "kill":
    case "rt_sigqueueinfo":
      return judgeSignal(thread, integer(0), integer(1), limits);
    case "tkill":
    case "tgkill":
    case "rt_tgsigqueueinfo":
      // The kernel itself refuses what is no thread's number.
      return integer(0) > 0 ? judgeSignal(thread, integer(0), 0, limits) : PROCEED;
    case "pidfd_send_signal": {
      const pid = Number(/^Pid:\s*(\d+)/m.exec(readText(`/proc/${thread}/fdinfo/${integer(0)}`))?.[1]);
      return pid ? judgeSignal(thread, pid, integer(1), limits) : PROCEED;
    }
  }
  for (let at = 0; at < (call === "sendmmsg" ? Math.min(integer(2), MOST_MESSAGES) : 1); at++) {
    const header = readMemory(thread, pointer(1) + BigInt(at) * MMSGHDR_SIZE, 12);
    if (typeof header === "number") return header;
    const verdict = judgeAddress(thread, header.readBigUInt64LE(0), header.readUInt32LE(8), limits, all);
    if (verdict !== PROCEED) return verdict;
  }
  return PROCEED;
}
