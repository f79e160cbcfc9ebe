import { ABSENT } from "../changes/versions.ts";
import { inWords, type Path } from "../git/byte-paths.ts";
import { records } from "../git/git.ts";
import { commitOf, uncommittedIn } from "../git/repository.ts";
import { Memo } from "../memo.ts";
import { paced } from "../pace.ts";
import { Refusal } from "../refusal.ts";
import type { Version } from "../schemas/edits.ts";
import type { Check } from "../schemas/results.ts";
import { unlessAborted } from "../waiting.ts";
import { versionsIn } from "../worktrees/listing.ts";
import { outcomeOf } from "../worktrees/work.ts";
import { type AgentCheck, trial } from "./trial.ts";
import { allEdits, takenBack, type Work, workOf } from "./work.ts";

/** A check also depends on what is in no file, such as a database, so its answer does not hold for ever. */
const KNOWN_MS = 600_000;

const known = new Memo<Check>(KNOWN_MS);

/** What tells the files of a trial from others: all of a worktree's, or the user's commit and what differs from it. */
async function describeFiles(
  { closed }: Work,
  changes: Map<Path, Version>,
  { workspace: { tree } }: AgentCheck,
): Promise<unknown[]> {
  if (closed) {
    const files = new Map([...versionsIn(closed.listing), ...outcomeOf(closed.record.edits), ...changes]);
    return [closed.record.base.commit, ...[...files].filter(([, version]) => version !== ABSENT).sort()];
  }
  const [commit, edited, untracked] = await Promise.all([
    commitOf(tree.git, "HEAD"),
    uncommittedIn(tree.git),
    tree.git(["ls-files", "-z", "--others", "--exclude-standard"]),
  ]);
  const files = new Map<Path, Version>();
  await paced([...edited, ...records(untracked)], async (path) => files.set(path, await tree.versionAt(path)));
  return [commit, ...[...new Map([...files, ...changes])].sort()];
}

/** A trial of an agent's work with some files `replaced`. It is shared by all who ask for the same files and check. */
export async function tryWork(work: Work, replaced: Map<Path, Version>, check: AgentCheck): Promise<Check> {
  const { spec, env, signal, workspace } = check;
  workspace.requireGit("A trial");
  const { closed } = work;
  const isKept = (version: Version): boolean => version === ABSENT || workspace.tree.kept.has(version);
  const lost = [...replaced].flatMap(([path, version]) => (isKept(version) ? [] : path));
  if (lost.length > 0) throw new Refusal("not_recorded", `The earlier content of ${inWords(lost)} is not known.`);
  const changes = new Map([...outcomeOf(allEdits(work).filter(({ after }) => isKept(after))), ...replaced]);
  const files = await describeFiles(work, changes, check);
  const key = Bun.SHA256.hash(JSON.stringify([spec.verify, spec.place.cwd, spec.rules, spec.copy, env, files]), "hex");
  const source = closed && { ...closed.record, listing: closed.listing };
  let isOwn = false;
  const answer = known.get(key, () => {
    isOwn = true;
    return trial({ source, withUndelivered: true, changes }, check);
  });
  // A trial that this turn began must have ended before the turn does. Another turn's may be cut short with that turn.
  if (isOwn) return answer;
  return unlessAborted(answer, signal).catch(() => {
    signal.throwIfAborted();
    return tryWork(work, replaced, check);
  });
}

/** How a check that has just failed does without the agent's work. Nothing if that cannot be tried. */
export async function checkBefore(check: AgentCheck): Promise<Check["before"]> {
  using _ = check.workspace.tree.kept.protect();
  try {
    const work = await workOf(check);
    const edits = allEdits(work);
    if (edits.length === 0) return "failed";
    if (check.spec.trials === false) return undefined;
    return (await tryWork(work, takenBack(edits), check)).exit_code === 0 ? "passed" : "failed";
  } catch {
    check.signal.throwIfAborted();
    return undefined;
  }
}
