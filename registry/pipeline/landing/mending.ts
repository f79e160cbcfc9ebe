import type { Agent } from "../../agents/agent.ts";
import type { Fleet } from "../../agents/fleet.ts";
import { commitOf } from "../../git/repository.ts";
import { newTurn } from "../../requests/messages.ts";
import type { Caller } from "../../schemas/caller.ts";
import type { Env } from "../../schemas/home.ts";
import { plain } from "../../turns/prompts.ts";
import { runnerOf } from "../../turns/runner.ts";
import { expectBranch } from "../../worktrees/sync.ts";
import { mendCheck } from "./prompts.ts";
import type { Landed } from "./queue.ts";

/** Has the agent's next run start from the target's newest files. Gives what its turn needs for that. */
export async function syncWith(agent: Agent, env: Env, branch: string | undefined): Promise<{ sync?: boolean }> {
  if (!branch) return { sync: true };
  const { worktree } = agent.workspace(env);
  const tip = worktree && (await commitOf(worktree.checkout.git, `refs/heads/${branch}`));
  if (tip) await expectBranch(worktree, { branch, tip });
  return {};
}

/** Gives each author whose check other work has broken one turn to mend that. */
export async function sendBroken(
  fleet: Fleet,
  caller: Pick<Caller, "env" | "window">,
  branch: string | undefined,
  broken: Landed["broken"],
): Promise<void> {
  const { env } = caller;
  for (const { owner, failure } of broken) {
    const id = `${owner.key} mends its check`;
    if (!owner.spec.merge || fleet.store.turns.byCall(id)) continue;
    const sync = await syncWith(fleet.agent(owner), env, branch);
    const agent = fleet.lookUp(owner.name);
    const launch = runnerOf(owner.spec).launch(owner.spec.backend, { ...fleet, env });
    agent?.accept(
      newTurn({ id, caller, fleet }, agent, plain(mendCheck(failure)), { ...sync, batched: !!owner.spec.batch }),
      launch,
    );
    agent?.changed();
  }
}
