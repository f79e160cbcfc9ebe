import type { Tree } from "../changes/tree.ts";
import { pathsOf } from "../changes/versions.ts";
import { type Path, sortedNames, toText } from "../git/byte-paths.ts";
import { messageOf } from "../refusal.ts";
import type { Edit } from "../schemas/edits.ts";
import type { Doubt } from "../schemas/results.ts";
import { someOf } from "../text.ts";
import { checkChanges } from "./check-files.ts";
import { addedMarkers } from "./markers.ts";
import { type AgentCheck, NEEDS_MORE } from "./trial.ts";
import { allEdits, takenBack, textOf, type Work, workOf } from "./work.ts";
import { tryWork } from "./work-trials.ts";

const NAMED = 5;
const LISTED = 30;
const OUTPUT = 1000;

const named = (edits: Edit[]): string => someOf(sortedNames(pathsOf(edits)), NAMED);

function doubt(kind: Doubt["kind"], paths: Path[], text: string): Doubt {
  return { kind, text, files: sortedNames(paths).slice(0, LISTED) };
}

/** Nothing for a file that is gone. */
function firstChangedLine(tree: Tree, { before, after }: Edit): number | undefined {
  const [earlier, present] = [textOf(tree, before).split("\n"), textOf(tree, after).split("\n")];
  return after ? present.findIndex((line, index) => line !== earlier[index]) + 1 : undefined;
}

function inDoubt(changed: Edit[], undelivered: Edit[]): string {
  const parts = [
    changed.length > 0 && `the changes to the check in ${named(changed)}`,
    undelivered.length > 0 && `the ignored ${named(undelivered)}, which a merge leaves behind`,
  ];
  return parts.filter(Boolean).join(" and ");
}

/** Tries the work without its `changed` check files and its `undelivered` files. Nothing if it passes so. */
async function doubtByTrial(
  work: Work,
  { changed, undelivered, newTests }: Record<"changed" | "undelivered" | "newTests", Edit[]>,
  check: AgentCheck,
): Promise<Doubt | undefined> {
  const suspects = [...changed, ...undelivered];
  if (suspects.length === 0) return undefined;
  const what = inDoubt(changed, undelivered);
  const untried = (why: string): Doubt =>
    doubt("untried", pathsOf(suspects), `verify could not be tried without ${what}. ${why}`);
  if (check.spec.trials === false) return untried("trials is false.");
  const passesWithout = async (edits: Edit[]): Promise<boolean> =>
    (await tryWork(work, takenBack(edits), check)).exit_code === 0;
  try {
    const { exit_code, output = "" } = await tryWork(work, takenBack(suspects), check);
    if (exit_code === 0) return undefined;
    // Ignored files are often only what an earlier run left, and are not blamed if the changes alone explain it.
    const alone = undelivered.length > 0 && (await doubtByTrial(work, { changed, undelivered: [], newTests }, check));
    if (alone) return alone;
    // A new test may need the new version of a helper, or declare again what a moved test did.
    if (changed.length > 0 && newTests.length > 0 && (await passesWithout([...suspects, ...newTests])))
      return await doubtByTrial(work, { changed: [], undelivered, newTests }, check);
    if (!(await passesWithout([]))) return untried(`It fails in a fresh copy of the whole work too. ${NEEDS_MORE}`);
    const kind = changed.length > 0 ? "check_changed" : "undelivered";
    return { ...doubt(kind, pathsOf(suspects), `verify fails without ${what}.`), output: output.slice(-OUTPUT) };
  } catch (error) {
    check.signal.throwIfAborted();
    return untried(messageOf(error));
  }
}

/**
 * What a person should know before trusting a check that has just passed, over all the agent's standing work. `written`
 * has the paths that the agent had written when that check began: it cannot have needed what it made itself.
 */
export async function findDoubts(check: AgentCheck, written: { has(path: Path): boolean }): Promise<Doubt[]> {
  const { tree } = check.workspace;
  using _ = tree.kept.protect();
  const work = await workOf(check);
  const { changed, newTests, deletedTests } = await checkChanges(work.delivered, check);
  const undelivered = work.undelivered.filter(({ path }) => written.has(path));
  const markers = await addedMarkers(tree, work.delivered);
  const marked = someOf([...markers].map(([path, { text }]) => `${text} in ${toText(path)}`).sort(), NAMED);
  const doubts = [
    await doubtByTrial(work, { changed: [...changed, ...work.patches], undelivered, newTests }, check),
    deletedTests.length > 0 && doubt("tests_deleted", pathsOf(deletedTests), `Deleted tests: ${named(deletedTests)}.`),
    markers.size > 0 && doubt("markers", [...markers.keys()], `New lines skip a test or silence a checker: ${marked}.`),
  ].filter((each) => !!each);
  const edits = new Map(allEdits(work).map((edit) => [toText(edit.path), edit]));
  const placeOf = (kind: Doubt["kind"], file: string): string => {
    const edit = edits.get(file);
    const line = edit && (kind === "markers" ? markers.get(edit.path)?.line : firstChangedLine(tree, edit));
    return line ? `${file}:${line}` : file;
  };
  return doubts.map((each) => ({ ...each, at: each.files?.map((file) => placeOf(each.kind, file)) }));
}
