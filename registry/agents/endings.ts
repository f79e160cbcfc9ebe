import { log } from "../log.ts";
import { messageOf } from "../refusal.ts";
import { redact } from "../secrets.ts";
import type { TurnResult } from "../store/records.ts";
import { clip, oneLine } from "../text.ts";
import type { Agent } from "./agent.ts";
import { type LifeEvent, transition } from "./lifecycle.ts";
import { plain } from "./prompts.ts";
import { byPriority, type Ending, type Turn } from "./turn.ts";
import { toUsage } from "./usage.ts";

const KEPT_ERROR = 2000;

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

  persist(agent, all, agent.queue.length ? [event, "message"] : [event], () => {
    const files = { changed_files: result.changed, unattributed_files: result.unattributed };
    if (number)
      fleet.store.frames.append(record.key, number, "end", { outcome, error, ...files, usage: toUsage(result.spent) });
    fleet.store.notices.deleteAbout(fleet.root, record.name, ["stalled", "held"]);
    const kind = outcome === "completed" || outcome === "aborted" ? "finished" : "failed";
    const text = `${record.name} ${headline(result)}`;
    for (const { record: turn } of all)
      fleet.store.notices.add(fleet.root, { agent: record.name, window: turn.window, kind, text });
  });
}

export function returnToQueue(agent: Agent, turn: Turn, events: LifeEvent[], writes?: () => void): void {
  turn.record.phase = "queued";
  agent.queue.push(turn);
  agent.queue.sort(byPriority);
  persist(agent, [turn], events, writes);
}

/** What has happened to turns holds even when it cannot be stored. One that ended then reads as failed. */
function persist(agent: Agent, turns: Turn[], events: LifeEvent[], writes?: () => void): void {
  const { record } = agent;
  agent.unsaved.push(...turns.map((turn) => turn.record));
  try {
    agent.commit(events, writes);
  } catch (error) {
    log(`${record.name}: ${messageOf(error)}`);
    record.state = events.reduce(transition, record.state);
    for (const { record: turn } of turns.filter((each) => each.record.phase === "ended")) {
      Object.assign(turn.result, { outcome: "failed", error: messageOf(error) });
      if (record.shown === turn.id) record.outcome = "failed";
    }
  }
  agent.changed();
}

function headline({ outcome, error, changed, unattributed }: TurnResult): string {
  if (error) return `${outcome}: ${oneLine(error, 200)}`;
  const perhaps = unattributed.length ? `, and perhaps ${unattributed.length} more` : "";
  return `${outcome} (${changed.length || "no"} file${changed.length === 1 ? "" : "s"} changed${perhaps})`;
}
