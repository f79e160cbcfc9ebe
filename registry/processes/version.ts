import type { Env } from "../schemas/home.ts";
import { oneLine } from "../text.ts";
import { startProcess } from "./start.ts";

const ANSWER_MS = 30_000;

/** Runs outside the project, whose files could otherwise configure the program. */
export async function versionOf(command: string[], env: Env): Promise<string> {
  const child = startProcess([...command, "--version"], "/", env);
  using _overdue = setTimeout(child.end, ANSWER_MS);
  try {
    const version = /\d+\.\d+[\w.-]*/.exec(await new Response(child.stdout).text())?.[0];
    if (version) return version;
    throw new Error(`It gave no version (${oneLine(await child.exited, 300)}). Install it again.`);
  } finally {
    await child.end();
  }
}
