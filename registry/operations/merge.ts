import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import type { Tree } from "../changes/tree.ts";
import { trial } from "../checks/trial.ts";
import { foldersAbove, inWords, type Path } from "../git/byte-paths.ts";
import { paced } from "../pace.ts";
import { messageOf, problemOf, Refusal } from "../refusal.ts";
import { filesView, whileResting } from "../requests/moving-work.ts";
import type { Merged, MergedAgent, MergeInput } from "../schemas/merge.ts";
import type { Code } from "../schemas/problems.ts";
import { clip } from "../text.ts";
import { fitting } from "../views/batch.ts";
import type { TrialFiles } from "../worktrees/scratch.ts";

const ERROR_LENGTH = 1500;
/** With more files than this left behind in one folder, the folder is named. */
const MOST_IN_FOLDER = 3;

/** Runs `verify` on the files that a merge would leave, and refuses if it fails. Gives what the result should say. */
async function checkMerge(
  { fleet: { locks }, caller: { env }, cancelled: signal }: Call,
  agent: Agent,
  { combined, own, branch, isNamed }: { combined: TrialFiles; own: TrialFiles; branch?: string; isNamed: boolean },
): Promise<string> {
  const check = { spec: agent.record.spec, workspace: agent.workspace(env), locks, env, signal };
  const files = branch ? "on the branch's files" : "together with your newer files";
  const untried = (why: string): string => {
    if (isNamed) return `Merged unchecked: ${why}`;
    throw new Refusal("check_failed", `Left out: ${why} To merge it anyway, name it.`, agent.record.name);
  };
  const tried = await trial(combined, check).catch((error) => {
    // A partial clone, or Git LFS, may lack some of a commit's files.
    if (problemOf(error).code !== "git_failed") throw error;
    return untried(`the files for a trial could not be written. ${messageOf(error)}`);
  });
  if (typeof tried === "string") return tried;
  const { command, exit_code, output } = tried;
  if (exit_code === 0) return `verify passed ${files}.`;
  const failure = `${files}, \`${command}\` fails with exit code ${exit_code}`;
  if ((await trial(own, check)).exit_code !== 0) {
    return untried(
      `${failure}, but it also fails in a fresh copy of the agent's own files. If it needs a build or an ignored file, ` +
        "have verify run the build, or name the file in worktree_copy.",
    );
  }
  const lacking = branch ? " A branch has no uncommitted or ignored file: commit what the work needs." : "";
  const cause = `Nothing was merged: ${failure}.${lacking} The last output:\n${output}`;
  throw new Refusal("check_failed", cause, command, branch ? "repair" : "sync");
}

/** Names an ignored folder in place of the many files in it. */
async function shortened(tree: Tree, paths: Path[]): Promise<Path[]> {
  const byFolder = new Map<Path, Path[]>();
  await paced(paths, async (path) => {
    let top = path;
    for (const folder of foldersAbove(path)) if ((await tree.kindOf(folder, true)) !== "source") top = folder;
    byFolder.getOrInsert(top, []).push(path);
  });
  return [...byFolder].flatMap(([folder, files]) => (files.length > MOST_IN_FOLDER ? `${folder}/` : files));
}

function leftNote(names: Path[]): string {
  return names.length > 0 ? `Left behind, as git ignores them: ${inWords(names)}.` : "";
}

function mergeOne(
  call: Call,
  agent_id: string,
  { branch, message = `Work of ${agent_id}` }: MergeInput,
  isNamed: boolean,
): Promise<{ result: MergedAgent; left: Path[] }> {
  const agent = call.fleet.find(agent_id);
  return whileResting(call, agent, "merge", async (workspace) => {
    let note = "";
    const run = async (combined: TrialFiles, own: TrialFiles): Promise<void> => {
      note = await checkMerge(call, agent, { combined, own, branch, isNamed });
    };
    const check = agent.record.spec.verify ? run : undefined;
    const { files, commit, ...rest } = await (branch
      ? workspace.commit({ branch, message }, check)
      : workspace.merge(check));
    const left = await shortened(workspace.tree, rest.left);
    if (files.length === 0) note = `There was nothing to ${branch ? "commit" : "merge"}.`;
    const result = filesView(call, agent_id, files, note, leftNote(left));
    return { result: commit && files.length > 0 ? { ...result, commit } : result, left };
  });
}

/** Of several agents, one that is refused does not hold up the next. Of a batch, only those that completed are merged. */
export async function merge(call: Call, input: MergeInput): Promise<Merged> {
  const { fleet } = call;
  const names = [...new Set([input.agent_id ?? input.agent_ids ?? []].flat())];
  if (names.length === 1 && !fleet.batches.get(names[0]))
    return (await mergeOne(call, names[0] as string, input, true)).result;
  const results: (MergedAgent & { error?: string; code?: Code })[] = [];
  const allLeft = new Set<Path>();
  for (const { record } of fleet.expand(names, input.agent_id ? "agent_id" : "agent_ids")) {
    const { name: agent_id, outcome, state } = record;
    call.cancelled.throwIfAborted();
    try {
      if (!names.includes(agent_id) && outcome !== "completed") {
        throw new Refusal(
          "unfinished",
          `Left out, as it is ${outcome ?? state}. To merge it anyway, name it.`,
          agent_id,
        );
      }
      const { result, left } = await mergeOne(call, agent_id, input, names.includes(agent_id));
      results.push(result);
      for (const path of left) allLeft.add(path);
    } catch (error) {
      results.push({ agent_id, files: [], error: clip(messageOf(error), ERROR_LENGTH), code: problemOf(error).code });
    }
  }
  const { refused = [], done = [] } = Object.groupBy(results, ({ error }) => (error ? "refused" : "done"));
  const detailed = results.filter(({ agent_id, error }) => error || names.includes(agent_id));
  const { shown, more } = fitting(call, detailed, (result) => result);
  if (shown.length === results.length) return { agents: shown };
  const rest = more ? ` Results left out: ${more}.` : "";
  const counts = `Agents merged: ${done.length}. Agents not merged: ${refused.length}.${rest}`;
  return { agents: shown, note: `${counts} ${leftNote([...allLeft])}`.trim() };
}
