import { log } from "../log.ts";
import { newTag } from "../processes/tags.ts";
import { messageOf } from "../refusal.ts";
import type { Place } from "../store/records.ts";
import { readChanges, type Turn } from "../turns/turn.ts";
import type { Agent } from "./agent.ts";
import type { Fleet } from "./fleet.ts";
import { removeAgent } from "./remove.ts";

const CUT = { outcome: "interrupted", error: "The daemon ended during this turn." } as const;
/** The watchdog would otherwise start the daemon for ever, for a turn whose start brings it down. */
const MOST_CUT_STARTS = 8;

/** Picks up an agent whose turns were open when the last daemon ended. */
export async function recoverAgent(fleet: Fleet, agent: Agent, turns: Turn[]): Promise<void> {
  const { record } = agent;
  const shown = turns.find((turn) => turn.record.id === record.shown);
  // A turn on another machine, or in the pipeline, is started again only to go on from where it is.
  const goesOn = shown?.record.handedOver || shown?.record.stage;
  if (shown && goesOn) agent.updateTurn(shown.record, { phase: "queued" });
  if (shown && record.remote?.removing) {
    fleet.changes
      .until(() => shown.record.phase === "ended")
      .then(() => removeAgent(fleet, agent, fleet.env))
      .catch((error) => log(`removing ${record.name}: ${messageOf(error)}`));
  }
  const steered = turns.filter((turn) => turn !== shown && turn.record.phase === "delivered");
  for (const turn of turns) if (turn.record.phase === "queued") agent.queue.add(turn);
  if (goesOn) agent.queue.waiting.sort((a, b) => Number(a !== shown) - Number(b !== shown));
  fleet.keep(agent);
  fleet.recovered.push(...turns.map((turn) => turn.record));
  if (shown?.record.phase !== "delivered") {
    // A turn that had started but not reached the model simply waits again.
    const wasStarting = record.state === "running";
    if (shown && wasStarting && !goesOn)
      agent.updateTurn(shown.record, { cutStarts: (shown.record.cutStarts ?? 0) + 1 });
    agent.commit(wasStarting ? ["finish", "message"] : [], () => shown && fleet.store.turns.save(shown.record));
    // The author has answered the messages that were steered in before its work went to the pipeline.
    if (shown && (shown.record.stage || shown.record.returns) && !shown.record.handedOver) {
      for (const turn of steered) agent.updateTurn(turn.record, { result: shown.record.result });
      shown.joined = steered;
    } else agent.queue.end(steered, CUT, "drop", false);
    if (shown?.record.cutStarts === MOST_CUT_STARTS) {
      const error = `The daemon ended ${MOST_CUT_STARTS} times while this turn was starting. See \`deleg8 daemon logs\`.`;
      agent.queue.drop({ outcome: "failed", error }, [shown]);
    }
    return;
  }

  const { result, number = 0, since_seq = 0 } = shown.record;
  result.text = fleet.store.frames.lastReply(record.key, since_seq);
  const readCut = async (): Promise<void> => {
    await agent.newGate(fleet.env, newTag(), "command").recover(number);
    await readChanges(agent.workspace(fleet.env).journal, shown.record);
  };
  await readCut().catch((error) => log(`${record.name}: ${messageOf(error)}`));
  shown.joined = steered;
  if (result.question) agent.queue.end([shown], { outcome: "blocked" }, "finish", true);
  else agent.queue.cut(shown, CUT);
}

/** Removes the worktree of a `spawn` that a crash cut before its agent was stored. */
export async function clearNewWorktree(fleet: Fleet, place: Place): Promise<void> {
  try {
    if (!fleet.store.agents.byKey(place.key)) await fleet.workspace(place, fleet.env).dispose();
    fleet.store.newWorktrees.delete(place);
  } catch (error) {
    log(`removing the worktree of ${place.agent}: ${messageOf(error)}`);
  }
}
