import type { Launch } from "../backends/contract.ts";
import { seal } from "../secrets.ts";
import { oneLine } from "../text.ts";
import type { Agent } from "./agent.ts";
import type { Requeue } from "./converse.ts";
import { endTurns, returnToQueue } from "./endings.ts";
import { Run } from "./run.ts";
import type { Ending, Turn } from "./turn.ts";

/** With the back-off doubling from two seconds, this many refusals in a row take about two minutes. */
const STRIKES_TO_STALL = 7;

/** Starts the agent's first waiting turn. */
export function startTurn(agent: Agent, turn: Turn, launch: Launch): void {
  const { record, fleet } = agent;
  if (turn.record.own) agent.amend({ own: turn.record.own });
  const last = fleet.store.frames.last(record.key);
  turn.record.own = undefined;
  turn.record.number ??= last.turn + 1;
  turn.record.since_seq ??= last.seq;
  Object.assign(record, { runs: record.runs + 1, shown: turn.record.id, outcome: undefined });
  agent.commit(["start"]);
  agent.queue.shift();
  const run = new Run(agent, turn, launch);
  agent.run = run;
  agent.changed();
  void run.complete().then((ending) => {
    turn.record.result.fallback ??= agent.fallback;
    agent.fallback = undefined;
    agent.run = undefined;
    if ("outcome" in ending) finish(run, ending);
    else awaitQuota(run, ending);
  });
}

/** Ends a turn, whether it is running, waiting, or steered into another. Resolves when it has ended. */
export async function stopTurn(agent: Agent, turn: Turn, ending: Ending): Promise<void> {
  const ended = (): boolean => {
    // A steered message may come back to the queue, and a running turn may, so this is tried at each change.
    const whole = agent.turns.find((each) => each === turn || each.joined.includes(turn));
    if (whole && whole === agent.run?.turn) agent.run.stop(ending);
    else if (whole) dropTurns(agent, [whole], ending);
    return turn.record.phase === "ended";
  };
  await agent.fleet.changes.until(ended);
}

/** Ends turns that are waiting. */
export function dropTurns(agent: Agent, turns: Turn[], ending: Ending): void {
  const dropped = new Set(turns);
  agent.queue.splice(0, Infinity, ...agent.queue.filter((turn) => !dropped.has(turn)));
  // The turn that is shown gives way only to one that would have been next.
  endTurns(agent, turns, ending, "drop", !agent.run && agent.queue.length === 0);
}

function finish({ agent, turn, launch }: Run, ending: Ending): void {
  if (ending.outcome === "completed") agent.fleet.quotas.passed(agent.record, launch);
  if (ending.outcome !== "interrupted") endTurns(agent, [turn], ending, "finish", true);
  else if (turn.record.phase === "delivered") endTurns(agent, [turn], ending, "cut", true);
  // The model has not seen the message, so no later one could go on from it.
  else returnToQueue(agent, turn, ["finish", "message"]);
}

function awaitQuota({ agent, turn, launch, transcript }: Run, { prompt, error, resetsAt }: Requeue): void {
  const { record, fleet } = agent;
  const { strikes, until } = fleet.quotas.hit(record, launch, error, resetsAt);
  transcript.note("quota", { error, until });
  Object.assign(turn.record, { urgent: true, prompt: { ...prompt, text: seal(prompt.text, launch.env) } });
  returnToQueue(agent, turn, ["finish", "message"], () => {
    if (strikes !== STRIKES_TO_STALL) return;
    const text = `${record.name} keeps hitting a usage limit: ${oneLine(error, 200)}`;
    fleet.store.notices.add(fleet.root, { agent: record.name, window: turn.record.window, kind: "stalled", text });
  });
}
