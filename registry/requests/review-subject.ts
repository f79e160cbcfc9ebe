import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { isBusy } from "../agents/lifecycle.ts";
import { lstat } from "../files.ts";
import { toText } from "../git/byte-paths.ts";
import { type Git, gitIn, textRecords } from "../git/git.ts";
import { Refusal } from "../refusal.ts";
import type { ReviewInput } from "../schemas/review.ts";
import { someOf } from "../text.ts";
import { landedPatch } from "../views/landed-diff.ts";

/** What is reviewed: the uncommitted changes, a branch, or an agent's work. */
export interface Subject {
  title: string;
  /** Tells the reviewer where the changed code is. */
  where: string;
  diff: string;
  /** The agents whose work it is. */
  authors: Agent[];
  /** A file with the change made, or as it was if the change deletes it. `root` is the top of a reviewer's tree. */
  read(file: string, root: string): Promise<string | undefined>;
}

const DIFF = [
  "-c",
  "core.quotePath=false",
  "diff",
  "--no-color",
  "--no-ext-diff",
  "--src-prefix=a/",
  "--dst-prefix=b/",
];
const IN_FOLDER = "The files in your folder have the change in them.";

async function onDisk(file: string, root: string): Promise<string | undefined> {
  const stats = lstat(join(root, file));
  return stats && (stats.isFile() ? readFile(join(root, file), "latin1") : "");
}

function inCommit(git: Git, commit: string, file: string): Promise<string | undefined> {
  return git(["cat-file", "blob", `${commit}:${file}`]).catch(() => undefined);
}

async function commitOf(git: Git, name: string): Promise<string> {
  return (await git(["rev-parse", "-q", "--verify", "--end-of-options", `${name}^{commit}`], { answers: [1] })).trim();
}

async function uncommitted(git: Git): Promise<Subject> {
  const base = (await commitOf(git, "HEAD")) || (await git(["hash-object", "-t", "tree", "/dev/null"])).trim();
  const added = textRecords(await git(["ls-files", "-z", "--others", "--exclude-standard"]));
  const list = added.map((file) => `New file, to be read whole: ${JSON.stringify(file)}\n`).join("");
  return {
    title: "the uncommitted changes",
    where: IN_FOLDER,
    authors: [],
    diff: list + toText(await git([...DIFF, base, "--"])),
    read: async (file, root) => (await onDisk(file, root)) ?? inCommit(git, base, file),
  };
}

/** With no `base`: where the branch left the one that is checked out or, if it is that one, the main branch. */
async function ofBranch(git: Git, branch: string, base: string | undefined): Promise<Subject> {
  const tip = await commitOf(git, branch);
  if (!tip) throw new Refusal("not_found", `branch: there is no ${branch}. \`git branch -a\` lists them.`, branch);
  const isCheckedOut = tip === (await commitOf(git, "HEAD"));
  const names = base ? [base] : isCheckedOut ? ["origin/HEAD", "main", "master"] : ["HEAD"];
  const other = (await Promise.all(names.map((name) => commitOf(git, name)))).find(Boolean);
  const start = other && (await git(["merge-base", other, tip], { answers: [1] })).trim();
  if (!start)
    throw new Refusal(
      "invalid_input",
      `base: ${branch} shares no commit with ${names.join(" or ")}. Name its base with --base.`,
      "base",
    );
  return {
    title: `the branch ${branch}`,
    where: `The files in your folder may differ from that branch. Read its own with \`git show ${tip}:PATH\`.`,
    authors: [],
    diff: toText(await git([...DIFF, start, tip, "--"])),
    read: async (file) => (await inCommit(git, tip, file)) ?? inCommit(git, start, file),
  };
}

/** The work of these agents, which goes by `name`. */
export async function workOf({ fleet, caller }: Call, name: string, authors: Agent[]): Promise<Subject> {
  let diff = "";
  for (const author of authors) diff += await author.workspace(caller.env).diff();
  return {
    title: `the work of ${name}`,
    where: IN_FOLDER,
    diff,
    authors,
    read: async (file, root) => (await onDisk(file, root)) ?? inCommit(gitIn(fleet.root, caller.env), "HEAD", file),
  };
}

/** Of a batch, the agents that did not complete are left out, as they are when it is merged. */
async function ofAgent(call: Call, name: string): Promise<Subject> {
  const agents = call.fleet.expand([name]);
  const { record: busy } = agents.find(({ record, held }) => isBusy(record.state) && !held) ?? {};
  if (busy) throw new Refusal("busy", `${busy.name} is ${busy.state}. Wait for it, then review its work.`, busy.name);
  const unfinished = agents.filter(({ record }) => record.name !== name && record.outcome !== "completed");
  const leftOut = someOf(unfinished.map(({ record }) => record.name));
  const title = unfinished.length ? `${name} (without ${leftOut}, which did not complete)` : name;
  const authors = agents.filter((agent) => !unfinished.includes(agent));
  const subject = await workOf(call, title, authors);
  // With nothing left to merge, the work that has landed is what there is to review.
  for (const { record } of subject.diff ? [] : authors) subject.diff += await landedPatch(call, record);
  return subject;
}

export async function subjectOf(call: Call, { agent_id, branch, base }: ReviewInput): Promise<Subject> {
  const git = gitIn(call.fleet.root, call.caller.env);
  if (agent_id) return ofAgent(call, agent_id);
  if (!lstat(join(call.fleet.root, ".git")))
    throw new Refusal(
      "no_repository",
      `${call.fleet.root} is not in a git repository, so only an agent's work can be reviewed here.`,
      call.fleet.root,
    );
  return branch || base ? ofBranch(git, branch ?? "HEAD", base) : uncommitted(git);
}
