import { Refusal } from "../../registry/refusal.ts";
import type { AgentView, StoppedAgent, StoppedAgents } from "../../registry/schemas/results.ts";
import type { InputOf, OperationName, ResultOf, ToolName } from "../catalog.ts";
import { catalog, isTool } from "../catalog.ts";
import { type Answer, Client } from "../client/client.ts";
import { labelled, lines } from "./facts.ts";
import { renderers } from "./render.ts";
import { print, remark, showProgress } from "./terminal.ts";

/** What shells report for a command that SIGINT ended. */
const INTERRUPTED = 130;

const unfinished = ({ outcome }: AgentView): boolean => outcome !== undefined && outcome !== "completed";
const turnFailed = (agent: AgentView): boolean => unfinished(agent) || agent.error !== undefined;
const notStopped = (result: StoppedAgent | StoppedAgents): boolean =>
  ("agents" in result ? result.agents : [result]).some(({ error }) => error);

/** Whether a turn that the command waited for did not complete, or something could not be done. */
const fellShort: { [Name in ToolName]?: (result: ResultOf<Name>, input: InputOf<Name>) => boolean } = {
  spawn: (agent, { initial_prompt }) => Boolean(initial_prompt ?? agent.counts) && turnFailed(agent),
  send: (agent, { message }) => Boolean(message ?? agent.counts) && turnFailed(agent),
  wait: ({ reason, agents }) => reason !== "finished" || agents.some(unfinished),
  stop: notStopped,
  prune: notStopped,
  merge: ({ agents = [] }) => agents.some(({ error }) => error),
  undo: ({ refused }) => refused !== undefined,
};

/** The first Ctrl-C cancels the call, which aborts its turn, and a second one ends the command. */
function cancelOnInterrupt(): AbortSignal {
  const interrupt = new AbortController();
  process.once("SIGINT", () => {
    process.exitCode = INTERRUPTED;
    showProgress("Cancelling. Press Ctrl-C again to leave at once.");
    interrupt.abort(new Refusal("cancelled", "Cancelled before anything was started."));
  });
  return interrupt.signal;
}

export function cancellableCall<Name extends OperationName>(name: Name, input: InputOf<Name>): Promise<Answer<Name>> {
  // Leaving a call that only reads cancels nothing.
  const signal = isTool(name) && catalog[name].effect === "reads" ? undefined : cancelOnInterrupt();
  return new Client({ whole: true, showsNotices: true })
    .call(name, input, { signal, onProgress: showProgress })
    .finally(() => showProgress(""));
}

export async function callTool<Name extends ToolName>(name: Name, input: InputOf<Name>, json: boolean): Promise<void> {
  const result = await cancellableCall(name, input);
  const rendered = json ? undefined : renderers[name](result, input);
  await print(rendered?.out ?? JSON.stringify(result));
  if (rendered) await remark(lines(rendered.about, labelled("meanwhile", result.notices)));
  if (fellShort[name]?.(result, input)) process.exitCode ||= 1;
}
