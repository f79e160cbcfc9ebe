import type { AgentGate } from "../gate/gate.ts";
import { runShell } from "../processes/shell.ts";
import { Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import type { Check } from "../schemas/results.ts";
import { secretsOf } from "../secrets.ts";
import type { Workspace } from "../worktrees/workspace.ts";
import { admission, type Entry, OVERLOAD, type Place } from "./admission.ts";

interface CheckRun extends Entry {
  gate: AgentGate;
  workspace: Workspace;
  command: string;
  env: Env;
  signal: AbortSignal;
  /** False for a command that must not run more often than it has to. */
  mayRepeat: boolean;
  /** It has its place, and may still wait for a lock. */
  onAdmitted?(): void;
  onStart?(): void;
  onOutput?(): void;
}

/**
 * Runs `verify` in a workspace: when the machine has room, in the gate's sandbox, and under its locks. The gate must have
 * a turn running. Checks that sleep first and compute later can overload the machine, so one that failed then runs again.
 */
export async function runCheck(run: CheckRun): Promise<Check> {
  const { gate, command, signal, mayRepeat } = run;
  for (let isLast = !mayRepeat; ; isLast = true) {
    using place = await admission.enter(`${gate.options.projectRoot} ${command}`, signal, run);
    run.onAdmitted?.();
    const check = await runIn(place, run);
    if (check.exit_code === 0 || isLast || place.othersPeak < OVERLOAD * admission.cores) return check;
  }
}

async function runIn(
  place: Place,
  { gate, workspace, command, env, signal, onStart, onOutput }: CheckRun,
): Promise<Check> {
  const verdict = await gate.admitCheck(command, signal);
  if (!verdict.allowed) throw new Refusal("check_failed", `verify could not run: ${verdict.reason}`);
  onStart?.();
  const secrets = secretsOf(gate.options.projectRoot);
  const onSpawn = (pid: number): void => {
    place.pid = pid;
  };
  const running = runShell({
    command,
    wrapper: verdict.wrapper,
    cwd: workspace.cwd,
    env,
    signal,
    secrets,
    onSpawn,
    onOutput,
  });
  const { exit_code, output } = await running.finally(verdict.done);
  return {
    command: secrets.redact(command),
    exit_code,
    output: exit_code === 0 ? output : workspace.explained(output),
  };
}
