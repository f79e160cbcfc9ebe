import type { ToolResult } from "./plugin-api.ts";

// OpenCode stops reading a command's output when the command ends, and drops what it has not yet taken in. That is
// often the last lines of a quick command. So its shell also writes the output to a file, which the shim reads.

/** What OpenCode gives the model at most, by default. */
const LONGEST_OUTPUT = 50 * 1024;

const NO_OUTPUT = "(no output)";

/** The result's output, with whatever `copy` has beyond it. */
export async function wholeOutput({ output = "", metadata }: ToolResult, copy: string): Promise<string> {
  // A command that OpenCode has ended has no exit code, and a remark follows its output.
  if (typeof metadata?.exit !== "number") return output;
  const lost = await lostOutput(output, metadata.outputPath, Bun.file(copy));
  if (!lost) return output;
  const end = lost.length > LONGEST_OUTPUT ? `\n...output truncated...\n${lost.slice(-LONGEST_OUTPUT)}` : lost;
  return output === NO_OUTPUT ? end : output + end;
}

/** `saved` is the file in which OpenCode keeps a long output, of which it shows only the end. */
async function lostOutput(output: string, saved: string | undefined, copy: Bun.BunFile): Promise<string> {
  if (saved) return copy.slice(Bun.file(saved).size).text();
  const [whole, seen] = [await copy.text(), output === NO_OUTPUT ? "" : output];
  // Another plugin may have rewritten the output.
  return whole.startsWith(seen) ? whole.slice(seen.length) : "";
}
