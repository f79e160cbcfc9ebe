import type { Env } from "../schemas/home.ts";
import { redact } from "../secrets.ts";
import { atMost } from "../waiting.ts";
import { endTagged, findable, newTag, tagged } from "./tags.ts";

const KEPT_OUTPUT = 4000;
/** More is read than is kept, so that a secret is whole when it is redacted. */
const READ_OUTPUT = 4 * KEPT_OUTPUT;
const DRAIN_MS = 1000;

interface ShellRun {
  command: string;
  /** Goes before the shell's argv. */
  wrapper?: string[];
  cwd: string;
  env: Env;
  signal: AbortSignal;
  stdin?: string;
  onOutput?(): void;
}

/** Runs a command of the orchestrator's or the user's, ends whatever it left running, and gives its last output. */
export async function runShell(run: ShellRun): Promise<{ exit_code: number; output: string }> {
  const { command, wrapper = [], cwd, env, signal, stdin, onOutput } = run;
  signal.throwIfAborted();
  const tag = newTag();
  const child = Bun.spawn([...findable(tag), ...wrapper, "bash", "-c", `exec 2>&1\n${command}`], {
    cwd,
    env: { ...env, ...tagged(tag) },
    stdio: [stdin ? Buffer.from(stdin) : "ignore", "pipe", "pipe"],
    detached: true,
    signal,
    killSignal: "SIGKILL",
  });
  let output = "";
  const read = async (stream: ReadableStream<Uint8Array<ArrayBuffer>>): Promise<void> => {
    for await (const text of stream.pipeThrough(new TextDecoderStream())) {
      output = (output + text).slice(-READ_OUTPUT);
      onOutput?.();
    }
  };
  const reading = Promise.all([read(child.stdout), read(child.stderr)]);
  const exit_code = await child.exited;
  await endTagged(tag);
  // A child that has shed its tag can hold the pipe open for ever.
  await atMost(DRAIN_MS, reading);
  signal.throwIfAborted();
  return { exit_code, output: redact(Bun.stripANSI(output)).slice(-KEPT_OUTPUT).trim().toWellFormed() };
}
