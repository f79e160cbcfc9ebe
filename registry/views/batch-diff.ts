import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { isBusy } from "../agents/lifecycle.ts";
import { mergeFile } from "../changes/merge-file.ts";
import { keptIn, Tree } from "../changes/tree.ts";
import { type Path, toText } from "../git/byte-paths.ts";
import type { Edit, Version } from "../schemas/edits.ts";
import { rejectionOf } from "../store/needs.ts";
import type { AgentRecord } from "../store/records.ts";
import { someOf } from "../text.ts";
import { filesIn } from "../worktrees/apply.ts";

/** A project's files as the patch so far leaves them, and who changed each last. */
type Files = Map<Path, { version: Version; author?: string }>;

/** Git and `patch` pass over such a line between two files. */
function heading(record: AgentRecord): string {
  const { name, state, doubts } = record;
  const marks = [isBusy(state) && state, doubts?.length && "doubted", rejectionOf(record) && "rejected"].filter(
    Boolean,
  );
  return `# Agent ${name}${marks.length > 0 ? ` (${marks.join(", ")})` : ""}\n`;
}

/**
 * One patch with each agent's work under its name. Each agent's part is made against the files as the parts before it
 * leave them, so that it applies though several changed one file. `isWanted` picks the files.
 */
export async function batchDiff(
  { fleet: { store, home }, caller: { env } }: Call,
  agents: Agent[],
  isWanted: (edit: Edit) => boolean,
): Promise<{ patch: string; notes: string[] }> {
  const { shown = [], failed = [] } = Object.groupBy(agents, ({ record: { state, outcome = "completed" } }) =>
    isBusy(state) || outcome === "completed" ? "shown" : "failed",
  );
  const projects = new Map<string, Files>();
  const filesOf = ({ record }: Agent): Files => projects.getOrInsert(record.spec.place.project.root, new Map());
  // Agents that share the checkout each began on what others had written, so their parts go in that order.
  const writes = agents
    .flatMap((agent) => {
      const { key, spec } = agent.record;
      return spec.place.worktree ? [] : store.journal.standing(key).map((entry) => ({ entry, agent }));
    })
    .sort((a, b) => a.entry.id - b.entry.id);
  for (const { entry, agent } of writes)
    for (const { path, before } of filesIn([entry])) filesOf(agent).getOrInsert(path, { version: before });
  const ordered = new Set([...writes.map(({ agent }) => agent), ...shown]).difference(new Set(failed));

  using _ = keptIn(home, store).protect();
  const clashes: string[] = [];
  let patch = "";
  for (const agent of ordered) {
    const { name, spec } = agent.record;
    const files = filesOf(agent);
    const tree = Tree.at(spec.place.project.root, home, store, env);
    const part = await agent.workspace(env).diff(async (edits) => {
      const restated: Edit[] = [];
      for (const edit of filesIn(edits).filter(isWanted)) {
        const { version: before, author = "an agent that is left out" } = files.get(edit.path) ?? {
          version: edit.before,
        };
        const after = await mergeFile(tree, before, edit);
        if (after === undefined) clashes.push(`${name} and ${author} in ${JSON.stringify(toText(edit.path))}`);
        else files.set(edit.path, { version: after, author: name });
        restated.push(after === undefined ? edit : { ...edit, before, after });
      }
      return restated;
    });
    if (part) patch += heading(agent.record) + part;
  }
  const names = failed.map(({ record }) => record.name);
  const notes = [
    names.length > 0 && `Left out, as they did not complete: ${someOf(names)}.`,
    clashes.length > 0 && `This patch does not apply as a whole, as changes conflict: ${someOf(clashes)}.`,
  ].filter((note) => note !== false);
  return { patch: patch && notes.map((note) => `# ${note}\n`).join("") + patch, notes };
}
