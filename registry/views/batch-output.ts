import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import type { Output } from "../schemas/results.ts";
import { clip } from "../text.ts";
import { briefDoubts, briefReview, compact } from "./agent.ts";

/** One row for each of a batch's agents, from number `since` on, as far as `room` characters go. */
export function batchResults(
  { fleet }: Call,
  agents: Agent[],
  since: number,
  room: number,
  text: number,
): Partial<Output> {
  const results: NonNullable<Output["results"]> = [];
  let size = 0;
  for (const agent of agents.slice(since)) {
    const { name, item = "", state } = agent.record;
    const result = fleet.shownTurn(agent)?.result;
    const { outcome, question, error, changed: changed_files } = result ?? {};
    const said = compact({
      outcome,
      question,
      error,
      text: clip(result?.text ?? "", text),
      changed_files,
      doubts: briefDoubts(result?.doubts),
      review: result?.review && briefReview(result.review),
      fallback: result?.fallback,
    });
    const each = { agent_id: name, item, state, ...said, data: result?.data };
    size += JSON.stringify(each).length;
    if (size > room && results.length > 0) return { results, next_seq: since + results.length };
    results.push(each);
  }
  return { results };
}
