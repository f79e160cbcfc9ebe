import { runCheck } from "../checks/run.ts";
import type { Check } from "../schemas/results.ts";
import type { Neighbour } from "./neighbours.ts";
import type { Prepared, Run } from "./run.ts";

/** How often one check is run again, at no cost to the agent, because neighbours were writing. */
const NEIGHBOUR_WAITS = 3;

/** A check that fails while neighbours are writing is run again once they have settled. */
export async function verify(run: Run, prepared: Prepared, self: Neighbour, command: string): Promise<Check> {
  for (let waits = 0; ; waits++) {
    const earlier = self.writers();
    const check = await runOnce(run, prepared, command);
    if (check.exit_code === 0 || waits === NEIGHBOUR_WAITS) return check;
    // Two that each waited for the other would never hear of their failures.
    const writers = [...earlier, ...self.writers()].filter((other) => waits === 0 || !other.isWaiting);
    if (writers.length === 0) return check;
    await self.waitFor(writers);
  }
}

async function runOnce(run: Run, prepared: Prepared, command: string): Promise<Check> {
  const { launch, transcript, clock, signal, turn } = run;
  const check = await runCheck({
    ...{ gate: prepared.gate, workspace: prepared.workspace, command, env: launch.env, signal },
    mayRepeat: run.agent.record.spec.trials !== false,
    onWait() {
      transcript.doing("waiting for a free core to run verify");
      clock.pause();
    },
    onAdmitted: () => clock.resume(),
    onStart() {
      transcript.doing(`verify ${run.secrets.redact(command)}`);
      clock.alive(true);
    },
    onOutput: () => clock.alive(),
  });
  turn.record.result.checks = [check];
  run.record({ type: "check", ...check });
  clock.alive(false);
  return check;
}
