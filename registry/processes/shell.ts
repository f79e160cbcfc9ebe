import type { Env } from "../schemas/home.ts";
import type { Secrets } from "../secrets.ts";
import { unlessAborted } from "../waiting.ts";
import { Command } from "./command.ts";

const KEPT_OUTPUT = 4000;
/** More is read than is kept, so that a secret is whole when it is redacted. */
const READ_OUTPUT = 4 * KEPT_OUTPUT;

interface ShellRun {
  command: string;
  /** Goes before the shell's argv. */
  wrapper?: string[];
  cwd: string;
  env: Env;
  signal: AbortSignal;
  /** Taken out of its output. */
  secrets: Secrets;
  stdin?: string;
  onSpawn?(pid: number): void;
  onOutput?(): void;
}

/** Runs a command of the orchestrator's or the user's, ends whatever it left running, and gives its last output. */
export async function runShell(run: ShellRun): Promise<{ exit_code: number; output: string }> {
  const { command, wrapper = [], cwd, env, signal, secrets, stdin, onOutput } = run;
  signal.throwIfAborted();
  const running = new Command([...wrapper, "bash", "-c", command], { cwd, env, stdin, kept: READ_OUTPUT, onOutput });
  run.onSpawn?.(running.pid);
  const exit_code = await unlessAborted(running.exited, signal).finally(() => running.end());
  return { exit_code, output: secrets.redact(running.output).slice(-KEPT_OUTPUT).trim().toWellFormed() };
}
