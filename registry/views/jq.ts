import { join } from "node:path";
import { bunCommand } from "../processes/bun.ts";
import { tagged } from "../processes/tags.ts";
import { Refusal } from "../refusal.ts";
import { limits, pastLimit } from "../schemas/limits.ts";
import { oneLine } from "../text.ts";

/** The filter's results, as the JSON of an array. */
export async function runJq(filter: string, input: unknown, gone: AbortSignal): Promise<string> {
  // The space keeps a filter that starts with a dash from being read as an option.
  const child = Bun.spawn(
    bunCommand(join(import.meta.dir, "jq-process.ts"), ` ${filter.replaceAll("\0", "\\u0000")}`),
    {
      cwd: "/",
      env: tagged(),
      stdio: [Buffer.from(JSON.stringify(input)), "pipe", "pipe"],
      signal: gone,
      timeout: limits.jqTime.most,
      maxBuffer: limits.jqMemory.most,
      killSignal: "SIGKILL",
    },
  );
  const [output, errors, code] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  if (code === 0) return output;
  if (child.signalCode)
    throw new Refusal(
      "past_limit",
      `jq: the filter was ended, ${pastLimit("jqTime")}. Simplify it, or narrow it with since_seq.`,
      "jq",
    );
  if (/cannot allocate|Aborted|out of memory/i.test(errors)) {
    throw new Refusal(
      "past_limit",
      `jq: the filter went ${pastLimit("jqMemory")}. Simplify it, or narrow it with since_seq.`,
      "jq",
    );
  }
  throw new Refusal(
    "invalid_input",
    `${oneLine(errors, 400)}. Correct the jq filter. Its input is ${Array.isArray(input) ? "an array, of frames or of a batch's results" : "this format's result"}.`,
    "jq",
  );
}
