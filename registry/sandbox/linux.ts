import { dlopen, type Pointer, ptr, read } from "bun:ffi";

/** The watcher needs system calls that Bun has no functions for, so it makes them by number: x86-64's, then arm64's. */
// biome-ignore format: a table
const NUMBERS = {
  read: [0, 63], write: [1, 64], close: [3, 57], rt_sigaction: [13, 134], ioctl: [16, 29], socket: [41, 198],
  sendmsg: [46, 211], recvmsg: [47, 212], bind: [49, 200], wait4: [61, 260], fcntl: [72, 25], prctl: [157, 167],
  epoll_ctl: [233, 21], inotify_add_watch: [254, 27], inotify_rm_watch: [255, 28], openat: [257, 56],
  readlinkat: [267, 78], epoll_pwait: [281, 22], eventfd2: [290, 19], epoll_create1: [291, 20],
  inotify_init1: [294, 26], process_vm_readv: [310, 270], seccomp: [317, 277], io_uring_setup: [425, 425],
  openat2: [437, 437], kill: [62, 129], getpgid: [121, 155], prlimit64: [302, 261], pread64: [17, 67],
  process_vm_writev: [311, 271], statx: [332, 291],
} as const;

/** Which of two numbers is this machine's. */
export const COLUMN: 0 | 1 = process.arch === "x64" ? 0 : 1;

export const ERRNO = {
  EPERM: 1,
  ENOENT: 2,
  EAGAIN: 11,
  EACCES: 13,
  EBUSY: 16,
  EEXIST: 17,
  EXDEV: 18,
  EINVAL: 22,
  EROFS: 30,
  ENOSYS: 38,
  ELOOP: 40,
  EADDRINUSE: 98,
};
/** RLIMIT_LOCKS, which Linux hands down to children and no longer enforces. Its value tells an agent's processes. */
export const TAG_LIMIT = 10;
export const AT_FDCWD = -100;
export const O_NONBLOCK = 0o4000;
export const O_CLOEXEC = 0o2000000;

/** As a spare argument of `sendmsg`, this lets the launcher hand over the listener, which nobody answers yet. */
export const HANDOVER = 0x64656c38;

const { symbols } = dlopen("libc.so.6", {
  syscall: { args: ["i64", "i64", "i64", "i64", "i64", "i64", "i64"], returns: "i32" },
  __errno_location: { returns: "ptr" },
  execvp: { args: ["ptr", "ptr"], returns: "int" },
});
const errno = symbols.__errno_location() as Pointer;

type Argument = number | Buffer;
const value = (argument: Argument = 0): number => (typeof argument === "number" ? argument : ptr(argument));

export function numberOf(name: keyof typeof NUMBERS): number {
  return NUMBERS[name][COLUMN];
}

/** Gives the result, or the error's number as a negative one. */
export function syscall(name: keyof typeof NUMBERS, ...args: Argument[]): number {
  const [a, b, c, d, e, f] = args;
  const result = symbols.syscall(numberOf(name), value(a), value(b), value(c), value(d), value(e), value(f));
  return result === -1 ? -read.i32(errno) : result;
}

/** Like `syscall`, for one that must succeed. */
export function must(name: keyof typeof NUMBERS, ...args: Argument[]): number {
  const result = syscall(name, ...args);
  if (result < 0) throw new Error(`${name} failed with error ${-result}`);
  return result;
}

/** Zeroed memory that stays where it is, so that its address can be stored. */
export function memory(size: number): Buffer {
  return Buffer.from(new ArrayBuffer(size));
}

/** What a struct points to must live as long as the struct. */
const pointedTo = new WeakMap<Buffer, Argument[]>();

/** A C struct of 64-bit fields. A buffer stands for its address. */
export function struct(...fields: Argument[]): Buffer {
  const bytes = memory(8 * fields.length);
  for (const [at, field] of fields.entries()) bytes.writeBigInt64LE(BigInt(value(field)), 8 * at);
  pointedTo.set(bytes, fields);
  return bytes;
}

export function cString(text: string, encoding: "utf8" | "latin1" = "latin1"): Buffer {
  const bytes = memory(Buffer.byteLength(text, encoding) + 1);
  bytes.write(text, encoding);
  return bytes;
}

/** Becomes another program, which is looked for on the PATH. Returns only if that fails, with the error's number. */
export function become(argv: string[]): number {
  const words = argv.map((word) => cString(word, "utf8"));
  symbols.execvp(words[0] ?? null, struct(...words, 0));
  return read.i32(errno);
}

export const AF_UNIX = 1;
const [SOCK_DGRAM, SOL_SOCKET, SCM_RIGHTS] = [2, 1, 1];

/** A datagram socket, with the address that it is bound to or sends to. */
export function socketFor(path: string): { socket: number; address: Buffer } {
  const address = cString(`\0\0${path}`, "utf8");
  address.writeUInt16LE(AF_UNIX);
  return { socket: must("socket", AF_UNIX, SOCK_DGRAM | O_CLOEXEC, 0), address };
}

/** A message that carries one file descriptor, which `descriptor` gives once it has been received. */
export function descriptorMessage(fd = 0, address?: Buffer): { message: Buffer; descriptor(): number } {
  const control = struct(20, SOL_SOCKET + SCM_RIGHTS * 2 ** 32, fd);
  const message = struct(address ?? 0, address?.length ?? 0, struct(memory(1), 1), 1, control, control.length, 0);
  return { message, descriptor: () => control.readInt32LE(16) };
}
