import { constants, lstatSync, readlinkSync } from "node:fs";
import { dirname } from "node:path";
import { type Act, O_CREAT, O_PATH, type PathArguments, signatures } from "./filter.ts";
import { AF_UNIX, AT_FDCWD, cString, ERRNO, memory, O_CLOEXEC, struct, syscall } from "./linux.ts";

/** A system call that waits for the watcher. Paths are absolute and real, and hold bytes, one to a character. */
export interface HeldCall {
  thread: number;
  /** `swap` is a rename that exchanges two paths. `unreadable` is any call of a process that cannot be looked into. */
  act: Act | "swap" | "unreadable";
  path: string;
  /** What is renamed, or linked to. */
  from?: string;
  /** It would change a file that has other hard links. */
  linked?: boolean;
  /** The inode of the file that it opens, if that exists, has one name and can only be added to. */
  appendsTo?: number;
}

/** Lets a call go ahead. Any other answer is an error's number. */
export const PROCEED = 0;

/** Tells a caller that its call has succeeded, where the watcher has made it instead. */
export const DONE = -1;

const [O_EXCL, O_TRUNC, O_APPEND] = [0o200, 0o1000, 0o2000];
const [O_DIRECTORY, O_NOFOLLOW] = process.arch === "x64" ? [0o200000, 0o400000] : [0o40000, 0o100000];
const O_TMPFILE = 0o20000000;
const [AT_SYMLINK_NOFOLLOW, AT_SYMLINK_FOLLOW, AT_EMPTY_PATH] = [0x100, 0x400, 0x1000];
const STATX_BASIC_STATS = 0x7ff;
const [RENAME_NOREPLACE, RENAME_EXCHANGE] = [1, 2];
const ENAMETOOLONG = 36;
const SA_RESTART = 0x10000000;
export const LONGEST_ADDRESS = 110;
/** On a descriptor's link in `/proc`, this says that it is open for writing. */
const OWNER_WRITES = 0o200;
const PAGE = 4096;
const MOST_LINKS = 40;
/** Writing to these changes no file. What a process's own output leads to was judged when it was opened. */
const NO_FILE = /^\/(dev\/(null|tty|stdout|stderr|ptmx|pts\/\d+|(shm|mqueue)\/[^/]+)|proc\/\d+\/(?!root|cwd).*)$/;

const text = memory(4 * PAGE + 64);
const [local, remote] = [struct(text, text.length), struct(0, 0)];
const link = memory(48);
const statx = memory(256);
const RESOLVE_IN_ROOT = 0x10;
const FOLDER_IN_ROOT = struct(O_PATH | O_DIRECTORY | O_CLOEXEC, 0, RESOLVE_IN_ROOT);

/** Bytes in another process's memory, which the next reading overwrites, or an error's number. */
export function readMemory(thread: number, address: bigint, size: number): Buffer | number {
  remote.writeBigUInt64LE(address, 0);
  remote.writeUInt32LE(size, 8);
  let read = syscall("process_vm_readv", thread, local, 1, remote, 1, 0);
  // Some container runtimes' default profiles lack that call. This slower way needs the same rights over the process.
  if (read === -ERRNO.EPERM || read === -ERRNO.ENOSYS) {
    const file = syscall("openat", AT_FDCWD, cString(`/proc/${thread}/mem`), O_CLOEXEC);
    if (file < 0) return file === -ERRNO.EACCES ? ERRNO.EPERM : -file;
    read = syscall("pread64", file, text, size, Number(address));
    syscall("close", file);
  }
  return read < 0 ? -read : text.subarray(0, read);
}

/** A path in another process's memory, or an error's number. It is read a page at a time, as the next may not exist. */
export function readPath(thread: number, address: bigint): string | number {
  const toPageEnd = PAGE - Number(address % BigInt(PAGE));
  for (const size of [toPageEnd, toPageEnd + PAGE]) {
    const bytes = readMemory(thread, address, size);
    if (typeof bytes === "number") return bytes;
    const end = bytes.indexOf(0);
    if (end >= 0) return text.toString("latin1", 0, end);
  }
  return ENAMETOOLONG;
}

/** The path in the address that a socket is bound to. Any other address makes no file, and may go ahead. */
function readSocketPath(thread: number, address: bigint, size: number): string | number {
  const bytes = size > 2 ? readMemory(thread, address, Math.min(size, LONGEST_ADDRESS)) : PROCEED;
  if (typeof bytes === "number") return bytes;
  return (bytes.readUInt16LE(0) === AF_UNIX && bytes.toString("latin1", 2).split("\0", 1)[0]) || PROCEED;
}

/**
 * Adds SA_RESTART to a handler for SIGCHLD that is being set. A child often ends just as its parent's call is held, and
 * that call would otherwise fail with EINTR, which no program expects of a rename.
 */
export function restartAfterHandler(notification: Buffer): number {
  const [thread, action] = [notification.readUInt32LE(8), notification.readBigUInt64LE(40)];
  // The handler comes first, where 0 and 1 stand for none, and then the flags.
  const bytes = action === 0n ? 0 : readMemory(thread, action, 16);
  if (typeof bytes === "number" || bytes.length < 16 || bytes.readBigUInt64LE(0) <= 1n) return PROCEED;
  bytes.writeInt32LE(bytes.readInt32LE(8) | SA_RESTART, 8);
  syscall("process_vm_writev", thread, local, 1, remote, 1, 0);
  return PROCEED;
}

/** What one of the kernel's links in `/proc` says, or an error's number. */
function readLink(path: string): string | number {
  link.write(`${path}\0`, "latin1");
  const size = syscall("readlinkat", AT_FDCWD, link, text, text.length);
  return size < 0 ? -size : text.toString("latin1", 0, size);
}

/** Opens the folder that such a link leads to. */
function openLink(path: string): number {
  link.write(`${path}\0`, "latin1");
  return syscall("openat", AT_FDCWD, link, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/** Opens a folder among the thread's own mounts, where the home may be another folder than it is here. Fails as `syscall` does. */
function openFolder(thread: number, given: string): number {
  // The kernel does not follow these links from another root.
  const [, start, rest = given] = /^(\/proc\/\d{1,10}\/(?:cwd|root|fd\/\d{1,10}))(\/.*)/s.exec(given) ?? [];
  if (start && rest === "/") return openLink(start);
  const top = start ? readLink(start) : "";
  if (typeof top === "number") return -top;
  const root = openLink(`/proc/${thread}/root`);
  if (root < 0) return root;
  text.write(`${top}${rest}\0`, "latin1");
  let fd: number;
  // A rename anywhere on the machine can disturb the walk through `..`.
  do fd = syscall("openat2", root, text, FOLDER_IN_ROOT, FOLDER_IN_ROOT.length);
  while (fd === -ERRNO.EAGAIN);
  syscall("close", root);
  return fd;
}

interface Found {
  path: string;
  stats?: { type: number; nlink: number; ino: number };
}

/** Asks by descriptor, since a way through `/proc` costs more than all else that is done for a call. */
function findIn(fd: number, name: string): Found | number {
  const folder = readLink(`/proc/self/fd/${fd}`);
  if (typeof folder === "number") return folder;
  const path = name ? `${folder === "/" ? "" : folder}/${name}` : folder;
  text.write(`${name}\0`, "latin1");
  const error = -syscall("statx", fd, text, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_BASIC_STATS, statx);
  if (error) return error === ERRNO.ENOENT ? { path } : error;
  const [nlink, mode, ino] = [statx.readUInt32LE(16), statx.readUInt16LE(28), statx.readBigUInt64LE(32)];
  return { path, stats: { type: mode & constants.S_IFMT, nlink, ino: Number(ino) } };
}

/** Where a thread's path leads, or the error that the kernel would give. */
export function resolve(thread: number, given: string, follow: boolean, links = 0): Found | number {
  if (NO_FILE.test(given) && !given.startsWith("/proc")) return { path: given };
  const path = given.replace(/^\/(proc\/(thread-)?self|dev(?=\/fd\/))(?=\/)/, `/proc/${thread}`);
  const [, around = "", name = ""] = /^(.*\/)([^/]+)\/*$/s.exec(path) ?? [];
  const isFolder = name === "" || name === "." || name === "..";
  const fd = openFolder(thread, isFolder ? path : around);
  if (fd < 0) return -fd;
  const found = findIn(fd, isFolder ? "" : name);
  syscall("close", fd);
  if (!follow || typeof found === "number" || found.stats?.type !== constants.S_IFLNK) return found;
  if (links === MOST_LINKS) return ERRNO.ELOOP;
  const target = readlinkSync(Buffer.from(`/proc/${thread}/root${found.path}`, "latin1"), "latin1");
  // A descriptor may lead to a pipe, or to a file that no longer has a name.
  if (found.path.startsWith("/proc/") && /^[^/]| \(deleted\)$/.test(target)) return { path: found.path };
  return resolve(thread, target.startsWith("/") ? target : `${dirname(found.path)}/${target}`, true, links + 1);
}

/**
 * Reads a notification from the kernel. A call that changes no file gets its answer at once. So does one that is bound
 * to fail: letting it go ahead would let it succeed, unseen, if its folder appeared in between.
 */
export function readCall(notification: Buffer): HeldCall | number {
  const thread = notification.readUInt32LE(8);
  const signature = signatures.get(notification.readInt32LE(16));
  if (!signature) return ERRNO.ENOSYS;
  const { act, at, follows = false, inAddress } = signature;
  const integer = (place: number): number => notification.readInt32LE(32 + 8 * place);
  const flags = signature.flags === undefined ? (act === "open" ? O_CREAT : 0) : integer(signature.flags);
  if (act === "open" && flags & (O_TMPFILE | O_PATH)) return PROCEED;

  const find = ([folder, place]: PathArguments, follow: boolean): Found | number => {
    const address = place === null ? 0n : notification.readBigUInt64LE(32 + 8 * place);
    const path =
      address === 0n ? "" : inAddress ? readSocketPath(thread, address, integer(2)) : readPath(thread, address);
    if (typeof path === "number") return path;
    const fd = folder === null ? AT_FDCWD : integer(folder);
    const start = `/proc/${thread}/${fd === AT_FDCWD ? "cwd" : `fd/${fd}`}`;
    if (path !== "") return resolve(thread, path.startsWith("/") ? path : `${start}/${path}`, follow);
    // Archives set the times of each file that they are writing, which was judged when it was opened.
    if (act === "touch" && fd !== AT_FDCWD && Number(lstatSync(start, { throwIfNoEntry: false })?.mode) & OWNER_WRITES)
      return PROCEED;
    return fd === AT_FDCWD || act === "open" ? ERRNO.ENOENT : resolve(thread, start, true);
  };
  const isExclusive = act === "open" ? flags & O_CREAT && flags & O_EXCL : act === "rename" && flags & RENAME_NOREPLACE;
  const stays = act === "open" ? isExclusive || flags & O_NOFOLLOW : flags & AT_SYMLINK_NOFOLLOW;
  const from = signature.from && find(signature.from, act === "link" && (flags & AT_SYMLINK_FOLLOW) !== 0);
  const found = typeof from === "number" ? from : find(at, follows && !stays);
  if (found === ERRNO.EPERM) return { thread, act: "unreadable", path: "" };
  if (typeof found === "number" || typeof from === "number") return Number(found);

  const { path, stats } = found;
  if (NO_FILE.test(path) && (!from || NO_FILE.test(from.path))) return PROCEED;
  // pnpm tries a link here. If that is merely forbidden, it goes on to make its store in the project.
  if (act === "link" && path.lastIndexOf("/") === 0) return ERRNO.EROFS;
  const isNew = isExclusive || act === "create" || act === "mkdir" || act === "link";
  if (from && !from.stats && !NO_FILE.test(from.path)) return ERRNO.ENOENT;
  if (stats && isNew) return inAddress ? ERRNO.EADDRINUSE : ERRNO.EEXIST;
  if (!stats && !isNew && act !== "rename" && !(act === "open" && flags & O_CREAT)) return ERRNO.ENOENT;
  const isFile = stats?.type === constants.S_IFREG;
  if (act === "open" && stats && !isFile && stats.type !== constants.S_IFBLK) return PROCEED;
  const linked = (follows || act === "touch") && isFile && stats.nlink > 1;
  return {
    thread,
    act: act === "rename" && flags & RENAME_EXCHANGE ? "swap" : act,
    path,
    from: from?.stats && from.path,
    linked,
    appendsTo: act === "open" && flags & O_APPEND && !(flags & O_TRUNC) && !linked ? stats?.ino : undefined,
  };
}

const RESPOND = 0xc0182101;
const CONTINUE = 1;
const response = memory(24);

/** The caller may have been killed meanwhile, which is no error. */
export function respond(listener: number, id: bigint, errno: number): void {
  response.writeBigUInt64LE(id, 0);
  response.writeInt32LE(errno === DONE ? 0 : -errno, 16);
  response.writeUInt32LE(errno === PROCEED ? CONTINUE : 0, 20);
  syscall("ioctl", listener, RESPOND, response);
}
