import type { AgentGate } from "../gate/gate.ts";
import { runShell } from "../processes/shell.ts";
import { Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import type { Check } from "../schemas/results.ts";
import { secretsOf } from "../secrets.ts";
import type { Workspace } from "../worktrees/workspace.ts";

/** Runs `verify` in a workspace: in the gate's sandbox, and under its locks. The gate must have a turn running. */
export async function runCheck(
  { gate, workspace }: { gate: AgentGate; workspace: Workspace },
  command: string,
  env: Env,
  signal: AbortSignal,
  { onStart, onOutput }: { onStart?(): void; onOutput?(): void } = {},
): Promise<Check> {
  const verdict = await gate.admitCheck(command, signal);
  if (!verdict.allowed) throw new Refusal("check_failed", `verify could not run: ${verdict.reason}`);
  onStart?.();
  const secrets = secretsOf(gate.options.projectRoot);
  const running = runShell({ command, wrapper: verdict.wrapper, cwd: workspace.cwd, env, signal, secrets, onOutput });
  const { exit_code, output } = await running.finally(verdict.done);
  return {
    command: secrets.redact(command),
    exit_code,
    output: exit_code === 0 ? output : workspace.explained(output),
  };
}
