import type { Launch } from "../backends/contract.ts";
import { log } from "../log.ts";
import { messageOf } from "../refusal.ts";
import { redact, seal } from "../secrets.ts";
import type { TurnResult } from "../store/records.ts";
import { clip, oneLine } from "../text.ts";
import type { Agent } from "./agent.ts";
import type { Requeue } from "./converse.ts";
import { type LifeEvent, transition } from "./lifecycle.ts";
import { plain } from "./prompts.ts";
import { Run } from "./run.ts";
import type { Ending, Turn } from "./turn.ts";

/** With the back-off doubling from two seconds, this many refusals in a row take about two minutes. */
const STRIKES_TO_STALL = 7;
const KEPT_ERROR = 2000;

/** Starts the agent's first waiting turn. */
export function startTurn(agent: Agent, turn: Turn, launch: Launch): void {
  const { record, fleet } = agent;
  if (turn.record.own) agent.rescope(turn.record.own);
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
    if ("outcome" in ending) finishRun(run, ending);
    else requeue(run, ending);
  });
}

/** Ends a turn, whether it is running or waiting. Resolves when it has ended. */
export async function stopTurn(agent: Agent, turn: Turn, ending: Ending): Promise<void> {
  const ended = (): boolean => {
    // A steered message may come back to the queue, and a running turn may, so this is tried at each change.
    if (agent.queue.includes(turn)) dropTurns(agent, [turn], ending);
    else if (turn.record.phase !== "ended") agent.run?.stop(ending);
    return turn.record.phase === "ended";
  };
  await agent.fleet.changes.until(ended, new AbortController().signal);
}

/** Ends turns that are waiting. */
export function dropTurns(agent: Agent, turns: Turn[], ending: Ending): void {
  const dropped = new Set(turns);
  agent.queue.splice(0, Infinity, ...agent.queue.filter((turn) => !dropped.has(turn)));
  // The turn that is shown gives way only to one that would have been next.
  endTurns(agent, turns, ending, "drop", !agent.run && agent.queue.length === 0);
}

function finishRun({ agent, turn, launch }: Run, ending: Ending): void {
  if (ending.outcome === "completed") agent.fleet.quotas.passed(agent.record, launch);
  agent.run = undefined;
  endTurns(agent, [turn], ending, ending.outcome === "interrupted" ? "cut" : "finish", true);
}

function requeue(run: Run, { prompt, error, resetsAt }: Requeue): void {
  const { agent, turn, launch } = run;
  const { strikes, until } = agent.fleet.quotas.hit(agent.record, launch, error, resetsAt);
  run.transcript.note("quota", { error, until });
  Object.assign(turn.record, { urgent: true, prompt: { ...prompt, text: seal(prompt.text, launch.env) } });
  agent.run = undefined;
  persist(agent, turn, ["finish", "message"], () => {
    agent.returnToQueue(turn);
    if (strikes === STRIKES_TO_STALL)
      agent.notify(turn, "stalled", `keeps hitting a usage limit: ${oneLine(error, 200)}`);
  });
}

/** Stores the turns' end, and only then lets anyone know. */
export function endTurns(agent: Agent, turns: Turn[], ending: Ending, event: LifeEvent, show: boolean): void {
  const { record, fleet } = agent;
  const [first] = turns;
  if (!first) return;
  const { outcome } = ending;
  const error = ending.error && clip(redact(ending.error), KEPT_ERROR);
  const all = turns.flatMap((turn) => [turn, ...turn.joined]);
  for (const turn of all) {
    Object.assign(turn.record.result, { outcome, error });
    Object.assign(turn.record, { phase: "ended", prompt: plain("") });
  }
  if (show) Object.assign(record, { shown: first.record.id, outcome });
  const { result, number } = first.record;
  if (error) log(`${record.name} ${outcome}: ${error}`);

  persist(agent, first, agent.queue.length ? [event, "message"] : [event], () => {
    for (const turn of all) fleet.store.turns.save(turn.record);
    const { changed: changed_files, spent } = result;
    if (number) fleet.store.frames.append(record.key, number, "end", { outcome, error, changed_files, ...spent });
    fleet.store.notices.deleteAbout(fleet.root, record.name, ["stalled", "held"]);
    const kind = outcome === "completed" || outcome === "aborted" ? "finished" : "failed";
    const text = `${record.name} ${headline(result)}`;
    for (const { record: turn } of all)
      fleet.store.notices.add(fleet.root, { agent: record.name, window: turn.window, kind, text });
  });
}

/** A turn ends even when that cannot be stored. It then reads as failed, and as interrupted after a restart. */
function persist(agent: Agent, turn: Turn, events: LifeEvent[], writes: () => void): void {
  const { record } = agent;
  try {
    agent.commit(events, writes);
    agent.unsaved = undefined;
  } catch (error) {
    log(`${record.name}: ${messageOf(error)}`);
    record.state = events.reduce(transition, record.state);
    if (turn.record.phase === "ended") {
      Object.assign(turn.record.result, { outcome: "failed", error: messageOf(error) });
      if (record.shown === turn.record.id) record.outcome = "failed";
    }
    agent.unsaved = turn.record;
  }
  agent.changed();
}

function headline({ outcome, error, changed }: TurnResult): string {
  if (error) return `${outcome}: ${oneLine(error, 200)}`;
  return `${outcome} (${changed.length || "no"} file${changed.length === 1 ? "" : "s"} changed)`;
}
