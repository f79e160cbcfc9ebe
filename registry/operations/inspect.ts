import type { Agent } from "../agents/agent.ts";
import type { AgentInput, InspectInput } from "../schemas/inputs.ts";
import type { Frame, Inspected, Patch } from "../schemas/results.ts";
import { redact } from "../secrets.ts";
import type { Call } from "./call.ts";
import { agentView, clipFields } from "./views.ts";

/** One agent for a viewer, in portions that a browser can draw. Nothing here uses up a notice. */

/** Characters: read from the store for one call, shown of one field, and shown of a diff. */
const READ = 500_000;
const FIELD = 20_000;
const DIFF = 2_000_000;

/** The newest frames between the two, so that a viewer skips a flood and does not fall behind it. */
function newestFrames({ fleet }: Call, { record }: Agent, after: number, before: number): Frame[] {
  const frames: Frame[] = [];
  let read = 0;
  for (const { frame, size } of fleet.store.frames.backwards(record.key, after, before)) {
    const rest = (): string => `deleg8 output ${record.name} --format raw --since-seq ${frame.seq - 1} has it all`;
    frames.push(size > FIELD && frame.type !== "end" ? clipFields(frame, FIELD, rest) : frame);
    read += size;
    if (read > READ) break;
  }
  return frames.reverse();
}

export function inspect(call: Call, { agent_id, after, before = Number.MAX_SAFE_INTEGER }: InspectInput): Inspected {
  const agent = call.fleet.find(agent_id);
  return {
    agent: agentView(call, agent, call.fleet.shownTurn(agent)),
    worktree: agent.record.spec.place.worktree,
    frames: newestFrames(call, agent, after, before),
  };
}

export async function patch({ fleet, caller }: Call, { agent_id }: AgentInput): Promise<Patch> {
  const agent = fleet.find(agent_id);
  const isPartial = agent.run && !agent.record.spec.place.worktree;
  const diff = redact(await agent.workspace(caller.env).diff());
  if (diff.length <= DIFF) return { diff, note: isPartial ? "The running turn's edits show once it ends." : undefined };
  const note = `This is only the start. deleg8 output ${agent_id} --format diff has it all.`;
  return { diff: diff.slice(0, DIFF), note };
}
