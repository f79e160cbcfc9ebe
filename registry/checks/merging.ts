import { Refusal } from "../refusal.ts";
import { gravest } from "../schemas/findings.ts";
import { rejectionOf } from "../store/needs.ts";
import type { AgentRecord } from "../store/records.ts";
import type { Store } from "../store/store.ts";
import { oneLine } from "../text.ts";
import { ownUnmerged, unmerged } from "../worktrees/work.ts";
import { hasUnmergedWork } from "../worktrees/workspace.ts";

/** The agents whose unmerged work is in this one's worktree through `after`, and would come along with its own. */
export function comingAlong(store: Store, { key, project }: AgentRecord): AgentRecord[] {
  const authors = new Set(unmerged(store, store.worktrees.get(key)?.edits ?? []).map(({ author }) => author));
  authors.delete(key);
  return [...authors].flatMap(
    (author) => store.agents.byKey(author) ?? store.removed.of(project).find((each) => each.key === author) ?? [],
  );
}

/**
 * Refuses to merge an agent's work if that takes in doubted or rejected work whose author is not among the `named`. Gives what the
 * result must say of such or unfinished work that goes ahead.
 */
export function admitToMerge(store: Store, agent: AgentRecord, named: string[]): string {
  const isNamed = named.includes(agent.name);
  const { outcome = "completed" } = agent;
  const notes = outcome === "completed" ? [] : [`Merged although its last turn ended ${outcome}.`];
  // What was said of work that has been merged or undone holds nothing back.
  const worktree = store.worktrees.get(agent.key);
  const own = !worktree || hasUnmergedWork(store, agent.key) || ownUnmerged(store, worktree).length > 0 ? [agent] : [];
  for (const author of [...own, ...comingAlong(store, agent)]) {
    const { key, name, doubts = [], removed } = author;
    const rejection = rejectionOf(author);
    if (doubts.length === 0 && !rejection) continue;
    const whose = (what: string): string =>
      key === agent.key ? `its ${what}` : `the ${what} of ${name}, whose work comes with it`;
    const about = [
      rejection && `a rejection in ${whose("review")}: ${oneLine(gravest(rejection), 300)}`,
      doubts.length > 0 && `doubts about ${whose("check")}: ${doubts.map(({ text }) => text).join(" ")}`,
    ]
      .filter(Boolean)
      .join(" And ");
    // A removed agent has no name any more, so naming the one that holds its work must do.
    if (removed ? isNamed : named.includes(name)) notes.push(`Merged with ${about}`);
    else {
      const needed = removed ? agent.name : name;
      throw new Refusal(
        rejection ? "rejected" : "doubted",
        `Left out, for ${about} To merge it anyway, name ${needed}.`,
        needed,
      );
    }
  }
  return notes.join(" ");
}
