import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { openPullRequest, storyOf } from "../agents/pull-requests.ts";
import type { Tree } from "../changes/tree.ts";
import { admitToMerge } from "../checks/merging.ts";
import { NEEDS_MORE, trial } from "../checks/trial.ts";
import type { Published } from "../forge/publish.ts";
import { commitMessage } from "../forge/text.ts";
import { foldersAbove, inWords, type Path } from "../git/byte-paths.ts";
import { paced } from "../pace.ts";
import { messageOf, problemOf, Refusal } from "../refusal.ts";
import { inText } from "../requests/items.ts";
import { filesView, whileResting } from "../requests/moving-work.ts";
import type { Merged, MergedAgent, MergeInput } from "../schemas/merge.ts";
import type { Code } from "../schemas/problems.ts";
import type { AgentRecord } from "../store/records.ts";
import { clip, oneLine } from "../text.ts";
import { compact } from "../views/agent.ts";
import { fitting } from "../views/batch.ts";
import { type CommitRequest, keptBranch } from "../worktrees/branches.ts";
import type { Delivered } from "../worktrees/merge.ts";
import type { TrialFiles } from "../worktrees/scratch.ts";

const ERROR_LENGTH = 1500;
const TITLE_LENGTH = 200;
/** With more files than this left behind in one folder, the folder is named. */
const MOST_IN_FOLDER = 3;

/** What a result says of `verify`, if it ran. */
type Verdict = { passed?: string; doubt?: string };
type Checked = Delivered & Verdict;

/** Runs `verify` on the files that a merge would leave, and refuses if it fails. */
async function checkMerge(
  { fleet: { locks }, caller: { env }, cancelled: signal }: Call,
  agent: Agent,
  { combined, own, branch, isNamed }: { combined: TrialFiles; own: TrialFiles; branch?: string; isNamed: boolean },
): Promise<Verdict> {
  if (agent.record.spec.trials === false) return { doubt: "Merged unchecked: trials is false." };
  const check = { spec: agent.record.spec, workspace: agent.workspace(env), locks, env, signal };
  const files = branch ? "on the branch's files" : "together with your newer files";
  const untried = (why: string): Verdict => {
    if (isNamed) return { doubt: `Merged unchecked: ${why}` };
    throw new Refusal("check_failed", `Left out: ${why} To merge it anyway, name it.`, agent.record.name);
  };
  const tried = await trial(combined, check).catch((error) => {
    // A partial clone, or Git LFS, may lack some of a commit's files.
    if (problemOf(error).code !== "git_failed") throw error;
    return untried(`the files for a trial could not be written. ${messageOf(error)}`);
  });
  if (!("exit_code" in tried)) return tried;
  const { command, exit_code, output } = tried;
  if (exit_code === 0) return { passed: `verify passed ${files}.` };
  const failure = `${files}, \`${command}\` fails with exit code ${exit_code}`;
  if ((await trial(own, check)).exit_code !== 0) {
    return untried(`${failure}, but it also fails in a fresh copy of the agent's own files. ${NEEDS_MORE}`);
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

/** In a branch's name, `{item}` is the item as it ends the agent's name, which is distinct and has no slash or space. */
function branchFor({ name, spec: { batch } }: AgentRecord, template: string): string {
  const item = batch && name.startsWith(`${batch}-`) ? name.slice(batch.length + 1) : name;
  return inText(template, item.replace(/^\.|\.(?=\.|lock$|$)/g, "-"));
}

/** Commits an agent's work to a branch, and with `pr` publishes that. `named` are the names that the caller gave. */
async function toBranch(
  { fleet, caller: { env } }: Call,
  agent: Agent,
  { branch: template, message: given, pr }: MergeInput,
  named: string[],
  commit: (request: CommitRequest) => Promise<Checked>,
): Promise<Checked & Published> {
  const { key, name, item = name } = agent.record;
  const branch = template
    ? branchFor(agent.record, template)
    : (fleet.store.pullRequests.ofAgent(key)?.branch ?? `${await keptBranch(agent.workspace(env).tree, name, key)}-pr`);
  const story = await storyOf(fleet, agent, env);
  const message = given ? inText(given, item) : commitMessage(story);
  if (!pr) return commit({ branch, message });
  const title = oneLine(fleet.secrets.redact(message.trim().split("\n")[0] ?? ""), TITLE_LENGTH);
  const keys = named.flatMap((each) => fleet.lookUp(each)?.record.key ?? []);
  return openPullRequest(fleet, env, { key, branch, title, story, named: keys }, () => commit({ branch, message }));
}

function mergeOne(
  call: Call,
  agent_id: string,
  input: MergeInput,
  named: string[],
): Promise<{ result: MergedAgent; left: Path[] }> {
  const agent = call.fleet.find(agent_id);
  const isToBranch = input.branch || input.pr;
  return whileResting(call, agent, "merge", async (workspace) => {
    const warning = admitToMerge(call.fleet.store, agent.record, named);
    const deliver = async (request?: CommitRequest): Promise<Checked> => {
      let verdict: Verdict = {};
      const run = async (combined: TrialFiles, own: TrialFiles): Promise<void> => {
        verdict = await checkMerge(call, agent, {
          combined,
          own,
          branch: request?.branch,
          isNamed: named.includes(agent_id),
        });
      };
      const check = agent.record.spec.verify ? run : undefined;
      return { ...(await (request ? workspace.commit(request, check) : workspace.merge(check))), ...verdict };
    };
    const done: Checked & Published = await (isToBranch ? toBranch(call, agent, input, named, deliver) : deliver());
    const { files, commit, pr, passed, doubt, pushNote = "" } = done;
    const left = await shortened(workspace.tree, done.left);
    const note =
      files.length > 0
        ? `${warning} ${doubt ?? passed ?? ""}`.trim()
        : `There was nothing to ${isToBranch ? "commit" : "merge"}.`;
    const view = filesView(call, agent_id, files, note, pushNote, leftNote(left));
    return { result: { ...view, ...compact({ commit: files.length > 0 ? commit : undefined, pr }) }, left };
  });
}

/** Of several agents, one that is refused does not hold up the next. Of a batch, only those that completed are merged. */
export async function merge(call: Call, input: MergeInput): Promise<Merged> {
  const { fleet } = call;
  const names = [...new Set([input.agent_id ?? input.agent_ids ?? []].flat())];
  if (names.length === 1 && !fleet.batches.get(names[0]))
    return (await mergeOne(call, names[0] as string, input, names)).result;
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
      const { result, left } = await mergeOne(call, agent_id, input, names);
      results.push(result);
      for (const path of left) allLeft.add(path);
    } catch (error) {
      results.push({ agent_id, files: [], error: clip(messageOf(error), ERROR_LENGTH), code: problemOf(error).code });
    }
  }
  const { refused = [], done = [] } = Object.groupBy(results, ({ error }) => (error ? "refused" : "done"));
  const detailed = results.filter(({ agent_id, error }) => error || input.pr || names.includes(agent_id));
  const { shown, more } = fitting(call, detailed, (result) => result);
  if (shown.length === results.length) return { agents: shown };
  const rest = more ? ` Results left out: ${more}.` : "";
  const counts = `Agents merged: ${done.length}. Agents not merged: ${refused.length}.${rest}`;
  return { agents: shown, note: `${counts} ${leftNote([...allLeft])}`.trim() };
}
