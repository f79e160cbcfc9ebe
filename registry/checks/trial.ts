import { AgentGate } from "../gate/gate.ts";
import type { Locks } from "../gate/locks.ts";
import { endTagged, newTag } from "../processes/tags.ts";
import { Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import type { Check } from "../schemas/results.ts";
import { unsealCommand } from "../secrets.ts";
import type { Spec } from "../store/records.ts";
import { duration } from "../text.ts";
import { Alarm } from "../waiting.ts";
import type { TrialFiles } from "../worktrees/scratch.ts";
import type { Workspace } from "../worktrees/workspace.ts";
import { runCheck } from "./run.ts";

/** Other merges wait for a trial, so it must end even where the agent has no `timeout_ms`. */
const LONGEST_MS = 3_600_000;

/** The way out when a check passes where the agent works, and fails in a trial of the same files. */
export const NEEDS_MORE =
  "If it needs a build or an ignored file, have verify run the build, or name the file in worktree_copy.";

/** An agent's `verify`, with the folder, environment and rules that it runs under. */
export interface AgentCheck {
  spec: Pick<Spec, "verify" | "place" | "rules" | "copy" | "timeout_ms" | "check_files" | "trials">;
  /** The agent's own. A trial only reads it. */
  workspace: Workspace;
  locks: Locks;
  env: Env;
  signal: AbortSignal;
}

/** The system chooses among ports that no agent is given. */
function freePort(): number {
  using listener = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } });
  return listener.port;
}

/** Runs a check on these files in a scratch worktree, and throws away all that it writes. Rejects if it is cut short. */
export async function trial(files: TrialFiles, { spec, workspace, locks, env, signal }: AgentCheck): Promise<Check> {
  const { verify = "", place, rules, copy, timeout_ms: limit = LONGEST_MS } = spec;
  await using scratch = await workspace.scratch(files, copy);
  const { root, cwd, journal } = scratch;
  const tag = newTag();
  const gate = new AgentGate({
    ...{ agent: place.agent, cwd, root, projectRoot: place.project.root, home: journal.tree.home, journal },
    ...{ rules, locks, env, tag, confinement: "command", author: place.key },
    variables: { ...scratch.variables(), PORT: `${freePort()}` },
  });
  const ending = new AbortController();
  const cut = (why: string): void => ending.abort(new Refusal("check_failed", why));
  const overdue = new Alarm(() => cut(`verify took over ${duration(limit)}.`));
  try {
    await gate.startTurn(1, { violation() {}, lock() {}, cut });
    return await runCheck({
      ...{ gate, workspace: scratch, command: unsealCommand(verify, env), env, mayRepeat: true, goesFirst: true },
      signal: AbortSignal.any([signal, ending.signal]),
      onWait: () => overdue.set(undefined),
      onAdmitted: () => overdue.set(Date.now() + limit),
    });
  } finally {
    overdue.set(undefined);
    await endTagged(tag);
    await gate.endTurn().finally(() => gate.close());
  }
}
