import { AT_FDCWD, COLUMN, ERRNO, HANDOVER, memory, numberOf } from "./linux.ts";

/**
 * What a system call does to a file. `create` makes a link or a special file, `link` another name for a file, and
 * `touch` changes only times or the owner. Extended attributes count as `chmod`, since an ACL among them sets the mode.
 */
export type Act = "open" | "truncate" | "create" | "mkdir" | "link" | "delete" | "rename" | "chmod" | "touch";

/** The places among a call's arguments of a folder's descriptor and of a path from it. Either may be missing. */
export type PathArguments = [folder: number | null, path: number | null];

export interface Signature {
  act: Act;
  at: PathArguments;
  from?: PathArguments;
  /** The place of the flags. */
  flags?: number;
  /** Whether a link at the end of the path is followed, unless the flags say otherwise. */
  follows?: boolean;
  /** The path is in a socket's address, whose size is the next argument. */
  inAddress?: boolean;
}

/** The system calls that change files, with their numbers on x86-64 and, where it has them, on arm64. */
// biome-ignore format: a table
const CALLS: Record<string, [numbers: number[], Signature]> = {
  openat:    [[257, 56],  { act: "open", at: [0, 1], flags: 2, follows: true }],
  open:      [[2],        { act: "open", at: [null, 0], flags: 1, follows: true }],
  creat:     [[85],       { act: "open", at: [null, 0], follows: true }],
  truncate:  [[76, 45],   { act: "truncate", at: [null, 0], follows: true }],
  mkdir:     [[83],       { act: "mkdir", at: [null, 0] }],
  mkdirat:   [[258, 34],  { act: "mkdir", at: [0, 1] }],
  mknod:     [[133],      { act: "create", at: [null, 0] }],
  mknodat:   [[259, 33],  { act: "create", at: [0, 1] }],
  symlink:   [[88],       { act: "create", at: [null, 1] }],
  symlinkat: [[266, 36],  { act: "create", at: [1, 2] }],
  link:      [[86],       { act: "link", from: [null, 0], at: [null, 1] }],
  linkat:    [[265, 37],  { act: "link", from: [0, 1], at: [2, 3], flags: 4 }],
  unlink:    [[87],       { act: "delete", at: [null, 0] }],
  rmdir:     [[84],       { act: "delete", at: [null, 0] }],
  unlinkat:  [[263, 35],  { act: "delete", at: [0, 1] }],
  rename:    [[82],       { act: "rename", from: [null, 0], at: [null, 1] }],
  renameat:  [[264, 38],  { act: "rename", from: [0, 1], at: [2, 3] }],
  renameat2: [[316, 276], { act: "rename", from: [0, 1], at: [2, 3], flags: 4 }],
  chmod:     [[90],       { act: "chmod", at: [null, 0], follows: true }],
  fchmod:    [[91, 52],   { act: "chmod", at: [0, null], follows: true }],
  fchmodat:  [[268, 53],  { act: "chmod", at: [0, 1], follows: true }],
  fchmodat2: [[452, 452], { act: "chmod", at: [0, 1], flags: 3, follows: true }],
  chown:     [[92],       { act: "touch", at: [null, 0], follows: true }],
  lchown:    [[94],       { act: "touch", at: [null, 0] }],
  fchownat:  [[260, 54],  { act: "touch", at: [0, 1], flags: 4, follows: true }],
  fchown:    [[93, 55],   { act: "touch", at: [0, null], follows: true }],
  futimesat: [[261],      { act: "touch", at: [0, 1], follows: true }],
  utime:     [[132],      { act: "touch", at: [null, 0], follows: true }],
  utimes:    [[235],      { act: "touch", at: [null, 0], follows: true }],
  utimensat: [[280, 88],  { act: "touch", at: [0, 1], flags: 3, follows: true }],
  bind:      [[49, 200],  { act: "create", at: [null, 1], inAddress: true }],
  setxattr:      [[188, 5],   { act: "chmod", at: [null, 0], follows: true }],
  lsetxattr:     [[189, 6],   { act: "chmod", at: [null, 0] }],
  fsetxattr:     [[190, 7],   { act: "chmod", at: [0, null], follows: true }],
  setxattrat:    [[463, 463], { act: "chmod", at: [0, 1], flags: 2, follows: true }],
  removexattr:   [[197, 14],  { act: "chmod", at: [null, 0], follows: true }],
  lremovexattr:  [[198, 15],  { act: "chmod", at: [null, 0] }],
  fremovexattr:  [[199, 16],  { act: "chmod", at: [0, null], follows: true }],
  removexattrat: [[466, 466], { act: "chmod", at: [0, 1], flags: 2, follows: true }],
  file_setattr:  [[469, 469], { act: "chmod", at: [0, 1], flags: 4, follows: true }],
};

export const signatures: Map<number, Signature> = new Map(
  Object.values(CALLS).flatMap(([numbers, signature]) =>
    numbers.slice(COLUMN, COLUMN + 1).map((number) => [number, signature] as const),
  ),
);

/** The system calls that reach an address or another process. */
// biome-ignore format: a table
const REACHING = {
  connect: [42, 203], sendto: [44, 206], sendmsg: [46, 211], sendmmsg: [307, 269],
  kill: [62, 129], rt_sigqueueinfo: [129, 138], pidfd_send_signal: [424, 424],
  tkill: [200, 130], tgkill: [234, 131], rt_tgsigqueueinfo: [297, 240],
} as const;
export type Reaching = keyof typeof REACHING;

export const reachingCalls: Map<number, Reaching> = new Map(
  Object.entries(REACHING).map(([name, numbers]) => [numbers[COLUMN], name as Reaching]),
);

/** The system calls that ask whether a path exists, with its place among their arguments. */
// biome-ignore format: a table
const ASKING: Record<string, [numbers: number[], path: number]> = {
  newfstatat: [[262, 79], 1], statx: [[332, 291], 1], faccessat: [[269, 48], 1], faccessat2: [[439, 439], 1],
  stat: [[4], 0], lstat: [[6], 0], access: [[21], 0],
};

export const askingCalls: Map<number, number> = new Map(
  Object.values(ASKING).flatMap(([numbers, path]) => numbers.slice(COLUMN, COLUMN + 1).map((number) => [number, path])),
);

export const O_PATH = 0o10000000;
export const O_CREAT = 0o100;
/** O_WRONLY, O_RDWR, O_CREAT and O_TRUNC. */
export const WRITING = 0o3 | O_CREAT | 0o1000;
const ARCHITECTURE = [0xc000003e, 0xc00000b7] as const;
const X32_CALLS = 0x40000000;
const PR_SET_DUMPABLE = 4;
const [SIGCHLD, SIGURG] = [17, 23];

type Instruction = [code: number, ifTrue: number, ifFalse: number, operand: number];
const load = (offset: number): Instruction => [0x20, 0, 0, offset];
const argument = (place: number): Instruction => load(16 + 8 * place);
const answer = (action: number): Instruction => [0x06, 0, 0, action];
const [ALLOW, HOLD, KILL] = [answer(0x7fff0000), answer(0x7fc00000), answer(0x80000000)];
const fail = (errno: number): Instruction => answer(0x50000 | errno);
const test =
  (code: number) =>
  (operand: number, ...then: Instruction[]): Instruction[] => [[code, 0, then.length, operand], ...then];
const [ifEqual, ifAtLeast, ifAnyOf] = [test(0x15), test(0x35), test(0x45)];

function ruleFor({ act, flags }: Signature, holdsReads: boolean): Instruction[] {
  if (act === "open" && flags !== undefined && !holdsReads) return [argument(flags), ...ifAnyOf(WRITING, HOLD), ALLOW];
  return [HOLD];
}

function ruleForReaching(call: Reaching): Instruction[] {
  if (call === "connect" || call === "sendmmsg") return [HOLD];
  if (call === "sendmsg") return [argument(3), ...ifEqual(HANDOVER, ALLOW), HOLD];
  // Go interrupts its own threads with SIGURG many times a second, and other programs ignore it.
  if (call === "tgkill" || call === "rt_tgsigqueueinfo")
    return [argument(2), ...ifEqual(0, ALLOW), ...ifEqual(SIGURG, ALLOW), HOLD];
  // With no address the socket has been judged already, and signal 0 only asks whether a process exists.
  return [argument(call === "sendto" ? 5 : 1), ...ifEqual(0, ALLOW), HOLD];
}

/** A path that starts at a descriptor is below a folder that could be opened. */
function ruleForAsking(path: number): Instruction[] {
  return path === 0 ? [HOLD] : [argument(0), ...ifEqual(AT_FDCWD >>> 0, HOLD), ALLOW];
}

/**
 * The seccomp program that holds each call which would change a file, or reach an address or a process. Reading is
 * held only where no OS sandbox hides files.
 */
export function filterProgram(holdsReads: boolean): Buffer {
  const program = [
    load(4),
    // A 32-bit program has other numbers, so nothing that it did would be seen.
    [0x15, 1, 0, ARCHITECTURE[COLUMN]] as Instruction,
    KILL,
    load(0),
    ...ifAtLeast(X32_CALLS, fail(ERRNO.ENOSYS)),
    ...[...signatures].flatMap(([number, signature]) => ifEqual(number, ...ruleFor(signature, holdsReads))),
    ...[...reachingCalls].flatMap(([number, call]) => ifEqual(number, ...ruleForReaching(call))),
    ...[...(holdsReads ? askingCalls : [])].flatMap(([number, path]) => ifEqual(number, ...ruleForAsking(path))),
    ...ifEqual(numberOf("rt_sigaction"), argument(0), ...ifEqual(SIGCHLD, HOLD), ALLOW),
    // A filter cannot see what these two do. Programs do without them, as on an older kernel.
    ...ifEqual(numberOf("openat2"), fail(ERRNO.ENOSYS)),
    ...ifEqual(numberOf("io_uring_setup"), fail(ERRNO.ENOSYS)),
    // A process that made its memory private would hide its paths too, so it is only told that it has.
    ...ifEqual(numberOf("prctl"), argument(0), ...ifEqual(PR_SET_DUMPABLE, fail(0)), ALLOW),
    ALLOW,
  ];
  const bytes = memory(8 * program.length);
  for (const [at, [code, ifTrue, ifFalse, operand]] of program.entries()) {
    bytes.writeUInt32LE(code + ifTrue * 2 ** 16 + ifFalse * 2 ** 24, 8 * at);
    bytes.writeUInt32LE(operand, 8 * at + 4);
  }
  return bytes;
}
