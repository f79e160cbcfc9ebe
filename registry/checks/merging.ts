import { Refusal } from "../refusal.ts";
import type { AgentRecord } from "../store/records.ts";
import type { Store } from "../store/store.ts";
import { ownUnmerged, unmerged } from "../worktrees/work.ts";
import { hasUnmergedWork } from "../worktrees/workspace.ts";

/** The agents whose unmerged work is in this one's worktree through `after`, and would come along with its own. */
function comingAlong(store: Store, { key, project }: AgentRecord): AgentRecord[] {
  const authors = new Set(unmerged(store, store.worktrees.get(key)?.edits ?? []).map(({ author }) => author));
  authors.delete(key);
  return [...authors].flatMap(
    (author) => store.agents.byKey(author) ?? store.removed.of(project).find((each) => each.key === author) ?? [],
  );
}

/**
 * Refuses to merge an agent's work if that takes in doubted work whose author is not among the `named`. Gives what the
 * result must say of doubted or unfinished work that goes ahead.
 */
export function admitToMerge(store: Store, agent: AgentRecord, named: string[]): string {
  const isNamed = named.includes(agent.name);
  const { outcome = "completed" } = agent;
  const notes = outcome === "completed" ? [] : [`Merged although its last turn ended ${outcome}.`];
  // Doubts about work that has been merged or undone hold nothing back.
  const worktree = store.worktrees.get(agent.key);
  const own = !worktree || hasUnmergedWork(store, agent.key) || ownUnmerged(store, worktree).length > 0 ? [agent] : [];
  for (const { key, name, doubts = [], removed } of [...own, ...comingAlong(store, agent)]) {
    if (doubts.length === 0) continue;
    const whose = key === agent.key ? "its check" : `the check of ${name}, whose work comes with it`;
    const about = `doubts about ${whose}: ${doubts.map(({ text }) => text).join(" ")}`;
    // A removed agent has no name any more, so naming the one that holds its work must do.
    if (removed ? isNamed : named.includes(name)) notes.push(`Merged with ${about}`);
    else {
      const needed = removed ? agent.name : name;
      throw new Refusal("doubted", `Left out, for ${about} To merge it anyway, name ${needed}.`, needed);
    }
  }
  return notes.join(" ");
}
