import { runShell } from "../processes/shell.ts";
import type { Check } from "../schemas/results.ts";
import type { Neighbour } from "./neighbours.ts";
import type { Prepared, Run } from "./run.ts";

/** How often one check is run again, at no cost to the agent, because neighbours were writing. */
const NEIGHBOUR_WAITS = 3;

/** A check that fails while neighbours are writing is run again once they have settled. */
export async function verify(run: Run, prepared: Prepared, self: Neighbour, command: string): Promise<Check> {
  for (let waits = 0; ; waits++) {
    const earlier = self.writers();
    const check = await runCheck(run, prepared, command);
    if (check.exit_code === 0 || waits === NEIGHBOUR_WAITS) return check;
    // Two that each waited for the other would never hear of their failures.
    const writers = [...earlier, ...self.writers()].filter((other) => waits === 0 || !other.isWaiting);
    if (writers.length === 0) return check;
    await self.waitFor(writers);
  }
}

async function runCheck(run: Run, { gate, workspace }: Prepared, command: string): Promise<Check> {
  const { launch, transcript, clock, signal, turn, secrets } = run;
  const verdict = await gate.admitCheck(command, signal);
  if (!verdict.allowed) throw new Error(`verify could not run: ${verdict.reason}`);
  transcript.doing(`verify ${secrets.redact(command)}`);
  clock.alive(true);
  const onOutput = (): void => clock.alive();
  const running = runShell({
    command,
    wrapper: verdict.wrapper,
    cwd: workspace.cwd,
    env: launch.env,
    signal,
    secrets,
    onOutput,
  });
  const { exit_code, output } = await running.finally(verdict.done);
  const check = {
    command: secrets.redact(command),
    exit_code,
    output: exit_code === 0 ? output : workspace.explained(output),
  };
  turn.record.result.checks = [check];
  run.record({ type: "check", ...check });
  clock.alive(false);
  return check;
}
