import type { AgentView, Waited } from "../../registry/schemas/results.ts";
import { catalog } from "../catalog.ts";
import { Client } from "../client/client.ts";
import type { Result } from "../protocol.ts";
import { labelled, lines } from "./facts.ts";
import { renderers } from "./render.ts";
import { print, remark, showProgress } from "./terminal.ts";

/** What shells report for a command that SIGINT ended. */
const INTERRUPTED = 130;

/** Whether a turn that the command waited for did not complete, or something could not be done. */
function fellShort(name: string, input: Record<string, unknown>, result: Result): boolean {
  const unfinished = ({ outcome }: AgentView): boolean => outcome !== undefined && outcome !== "completed";
  if (name === "wait") return (result as Waited).reason !== "finished" || (result as Waited).agents.some(unfinished);
  if (["stop", "prune", "merge"].includes(name))
    return [(result.agents ?? result) as AgentView].flat().some(({ error }) => error);
  if (name === "undo") return result.refused !== undefined;
  if (catalog[name]?.effect !== "starts" || !(input.initial_prompt ?? input.message ?? result.counts)) return false;
  return unfinished(result as AgentView) || result.error !== undefined;
}

/** The first Ctrl-C cancels the call, which aborts its turn, and a second one ends the command. */
function cancelOnInterrupt(): AbortSignal {
  const interrupt = new AbortController();
  process.once("SIGINT", () => {
    process.exitCode = INTERRUPTED;
    showProgress("Cancelling. Press Ctrl-C again to leave at once.");
    interrupt.abort(new Error("Cancelled before anything was started."));
  });
  return interrupt.signal;
}

export function cancellableCall<Answer = Result>(name: string, input: Record<string, unknown>): Promise<Answer> {
  // Leaving a call that only reads cancels nothing.
  const signal = catalog[name]?.effect === "reads" ? undefined : cancelOnInterrupt();
  return new Client({ whole: true })
    .call<Answer>(name, input, { signal, onProgress: showProgress })
    .finally(() => showProgress(""));
}

export async function callTool(name: string, input: Record<string, unknown>, json: boolean): Promise<void> {
  const result = await cancellableCall(name, input);
  const rendered = json ? undefined : renderers[name]?.(result as never, input);
  await print(rendered?.out ?? JSON.stringify(result));
  if (rendered) await remark(lines(rendered.about, labelled("meanwhile", result.notices)));
  if (fellShort(name, input, result)) process.exitCode ||= 1;
}
