import { existsSync } from "node:fs";
import type { Launch } from "../backends/contract.ts";
import { Refusal } from "../refusal.ts";
import { unsealCommand } from "../secrets.ts";
import type { Spec } from "../store/records.ts";
import type { RunOwner } from "../turns/run.ts";
import type { Workspace } from "../worktrees/workspace.ts";

/** Gets an agent's files ready for a turn. What it must be told of them stays in its record until it has been. */
export async function prepareFiles(
  agent: RunOwner,
  workspace: Workspace,
  { env }: Launch,
  { copy, setup, sync }: Pick<Spec, "copy" | "setup"> & { sync?: boolean },
  signal: AbortSignal,
): Promise<void> {
  const { record } = agent;
  const { place, rules } = record.spec;
  const after = agent.predecessors().flatMap(({ key, project }) => (project === place.project.root ? key : []));
  const readOnly = rules.sandbox === "read-only";
  const steps = {
    after,
    sync,
    readOnly,
    keepsBase: record.spec.owner !== undefined,
    copy,
    setup: setup && unsealCommand(setup, env),
  };
  const note = await workspace.prepare(steps, signal);
  if (note) agent.update({ note: [record.note, note].filter(Boolean).join("\n") });
  const { cwd } = workspace;
  if (!existsSync(cwd))
    throw new Refusal("not_found", `Its folder ${cwd} is gone. Bring that back and send again, or stop it.`, cwd);
}
