import { totalmem } from "node:os";

const MEMORY_FOR_A_TURN = 400 * 2 ** 20;
const MINUTE = 60_000;
const memory: number = Math.min(totalmem(), process.constrainedMemory() || Infinity);

export const defaults = {
  sandbox: "workspace-write",
  max_running: Math.max(2, Math.floor(memory / MEMORY_FOR_A_TURN)),
  stall_ms: 2 * MINUTE,
  silence_ms: 30 * MINUTE,
  keep_days: 7,
  release_ms: 5 * MINUTE,
} as const;
