import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import type { Fleet } from "../agents/fleet.ts";
import type { AgentView } from "../schemas/results.ts";
import type { BatchRecord } from "../store/batches.ts";
import { batchView } from "../views/batch.ts";

/** Stops them all before the scheduler looks, so that no waiting one starts in the place of one that was running. */
export function stopTogether<T>(fleet: Fleet, agents: Agent[], stop: (agent: Agent) => Promise<T>): Promise<T[]> {
  const waitingFirst = agents.toSorted((a, b) => Number(!!a.run) - Number(!!b.run));
  const stopping: Promise<T>[] = [];
  fleet.inOneRound(() => waitingFirst.map((agent) => stopping.push(stop(agent))));
  return Promise.all(stopping);
}

/** What `spawn` and `send` answer for a batch. Cancelling the call aborts the turns that it sent. */
export async function answerForBatch(
  call: Call,
  batch: BatchRecord,
  background: boolean | undefined,
  notes: string[],
  concerned: string[] = [...call.fleet.busyIn(batch.name)].map(({ record }) => record.name),
): Promise<AgentView> {
  const { fleet } = call;
  await fleet.store.flush();
  const busy = (): Agent[] => concerned.flatMap((name) => [...fleet.busyIn(name)]);
  const goesOn = (name: string): boolean => {
    const [agent] = fleet.busyIn(name);
    return !!agent && !agent.held && !agent.waitReason?.long;
  };
  if (!background) {
    call.progress = () => `${batch.name}: ${concerned.length - busy().length} of ${concerned.length} finished`;
    // They start in order, so the last one is the likeliest to be busy still.
    await fleet.changes.until(() => !concerned.findLast(goesOn), call.gone);
  }
  if (!background && call.cancelled.aborted) {
    const cancelled = { outcome: "aborted", error: "The call was cancelled." } as const;
    await stopTogether(fleet, busy(), ({ queue }) => {
      const sent = queue.all.filter(({ record }) => record.call.startsWith(call.id));
      return Promise.all(sent.map((turn) => queue.stop(turn, cancelled)));
    });
  }
  const view = batchView(call, fleet.batches.get(batch.name) ?? batch, notes);
  return background || busy().length === 0 ? view : { ...view, error: "Not all of its turns have ended; see waiting." };
}

/** The call as one of a batch's agents sees it. Each turn is found again by an id of its own. */
export function callFor(call: Call, key: string): Call {
  return { ...call, id: `${call.id} ${key}` };
}
