import {
  become,
  descriptorMessage,
  ERRNO,
  HANDOVER,
  memory,
  must,
  socketFor,
  struct,
  syscall,
  TAG_LIMIT,
} from "./linux.ts";

// `launcher.ts SOCKET LIMIT_TAG FILTER PROGRAM…` installs the filter, hands its listener to the watcher and becomes the program.
// It runs before every command, so it loads as little as it can.

const PR_SET_NO_NEW_PRIVS = 38;
const [SET_FILTER, NEW_LISTENER, WAIT_KILLABLE] = [1, 8, 32];
const [SIGPIPE, SIGXFSZ] = [13, 25];

function watch(path: string, limitTag: number, program: Buffer): void {
  syscall("prlimit64", 0, TAG_LIMIT, struct(limitTag, limitTag), 0);
  const { socket, address } = socketFor(path);
  const install = (flags: number): number => syscall("seccomp", SET_FILTER, flags, struct(program.length / 8, program));
  must("prctl", PR_SET_NO_NEW_PRIVS, 1);
  // With this flag a signal no longer interrupts a call that the watcher has received. It needs Linux 5.19.
  let listener = install(NEW_LISTENER | WAIT_KILLABLE);
  if (listener === -ERRNO.EINVAL) listener = install(NEW_LISTENER);
  if (listener === -ERRNO.EBUSY) throw new Error("another program already watches these processes");
  if (listener < 0) throw new Error(`the kernel refused the seccomp filter with error ${-listener}`);
  must("sendmsg", socket, descriptorMessage(listener, address).message, 0, HANDOVER);
}

const [path = "", limitTag, filter = "", ...argv] = process.argv.slice(2);
try {
  watch(path, Number(limitTag), Buffer.from(Uint8Array.fromBase64(filter).buffer));
  // Bun ignores these two, and the program would inherit that.
  for (const signal of [SIGPIPE, SIGXFSZ]) must("rt_sigaction", signal, memory(32), 0, 8);
  throw new Error(`${argv[0]} could not be run (error ${become(argv)})`);
} catch (error) {
  console.error(`deleg8's watcher: ${(error as Error).message}`);
  process.exit(126);
}
