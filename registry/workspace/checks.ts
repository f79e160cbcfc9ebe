import { endMarked, marked, newMark } from "../processes/marks.ts";
import type { Env } from "../schemas/home.ts";
import type { Check } from "../schemas/results.ts";
import { redact } from "../secrets.ts";

const KEPT_OUTPUT = 4000;
/** More is read than is kept, so that a secret is whole when it is redacted. */
const READ_OUTPUT = 4 * KEPT_OUTPUT;

export interface CheckRun {
  command: string;
  wrapper: string[];
  cwd: string;
  env: Env;
  signal: AbortSignal;
  alive(): void;
}

/** Runs a `verify` command, and then ends whatever it left running. */
export async function runCheck({ command, wrapper, cwd, env, signal, alive }: CheckRun): Promise<Check> {
  const mark = newMark();
  const child = Bun.spawn([...wrapper, "bash", "-c", `exec 2>&1\n${command}`], {
    cwd,
    env: { ...env, ...marked(mark) },
    stdio: ["ignore", "pipe", "pipe"],
    detached: true,
    signal,
    killSignal: "SIGKILL",
  });
  let output = "";
  const read = async (stream: ReadableStream<Uint8Array<ArrayBuffer>>): Promise<void> => {
    for await (const text of stream.pipeThrough(new TextDecoderStream())) {
      output = (output + text).slice(-READ_OUTPUT);
      alive();
    }
  };
  const [exit_code] = await Promise.all([
    child.exited.finally(() => endMarked(mark)),
    read(child.stdout),
    read(child.stderr),
  ]);
  return { command: redact(command), exit_code, output: redact(output).slice(-KEPT_OUTPUT).trim().toWellFormed() };
}
