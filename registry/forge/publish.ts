import { sortedNames } from "../git/byte-paths.ts";
import type { Git } from "../git/git.ts";
import { commitOf, isAncestor } from "../git/repository.ts";
import { serially } from "../pace.ts";
import { Refusal, rephrased } from "../refusal.ts";
import type { PullRequest } from "../schemas/results.ts";
import { secretsOf } from "../secrets.ts";
import type { PullRequestRecord } from "../store/pull-requests.ts";
import type { Store } from "../store/store.ts";
import { Forge, type Pull, type User } from "./forge.ts";
import { commitsBeyond, refuseRiskyWork, refuseUsersCommits, type Work } from "./guards.ts";
import { addressOf } from "./login.ts";
import { findRoute, Remote, type Route, remoteGit } from "./remote.ts";
import { described, type Story, startMarker } from "./text.ts";

/** How far the forge's clock may be behind this one. */
const CLOCK_MARGIN_MS = 86_400_000;

interface Destination {
  user: User;
  store: Store;
  /** The agent's key. */
  key: string;
  branch: string;
}

export interface Publication extends Destination {
  /** The keys of the agents that the caller named. Their work is pushed even if it changes CI or holds a secret. */
  named: string[];
  title: string;
  story: Story;
}

/** Commits the agent's work to the local branch. A `doubt` joins those of the story. */
export type CommitWork<Committed> = () => Promise<Committed & { doubt?: string }>;

export interface Published {
  pr?: PullRequest;
  /** That the branch is pushed, and why it has no pull request. */
  pushNote?: string;
}

/** Pushes an agent's work, and opens its pull request or brings that up to date. It can be repeated at any point. */
export function publish<Committed>(
  publication: Publication,
  commit: CommitWork<Committed>,
): Promise<Committed & Published> {
  const { user, branch, story } = publication;
  return serially(`publish ${branch} of ${user.root}`, async () => {
    const target = await prepare(publication);
    const committed = await commit();
    const doubts = [story.doubts ?? [], committed.doubt ?? []].flat();
    return { ...committed, ...(await push({ ...publication, story: { ...story, doubts } }, target)) };
  });
}

/** A branch as its remote has it. */
interface Target {
  route: Route;
  from: Remote;
  forge?: Forge;
  /** Whose repository `from` is. */
  owner: string;
  /** What is stored of earlier pushes. */
  earlier?: PullRequestRecord;
  /** Its open pull request. */
  pull?: Pull;
  /** The remote branch's tip. */
  pushed?: string;
  /** The tips of all of the remotes' branches. */
  published: string[];
}

/** Refuses what can be refused before anything is committed, and brings in what others have pushed. */
export async function prepare(publication: Destination): Promise<Target> {
  const { user, store, key, branch } = publication;
  const git = remoteGit(user.root, user.env);
  const ref = `refs/heads/${branch}`;
  const own = store.pullRequests.ofAgent(key);
  if (own?.pull?.state === "open" && own.branch !== branch)
    throw new Refusal(
      "invalid_input",
      `branch: its work goes to ${own.branch}, while ${own.pull.url} is open.`,
      "branch",
    );
  let earlier = store.pullRequests.ofBranch(user.root, branch);
  const route = earlier?.pull?.state === "open" ? earlier : await findRoute(git);
  const from = await Remote.named(git, route.pushRemote, "push");
  const into = await Remote.named(git, route.baseRemote, "fetch");
  const forge = await Forge.at(into, user, true);
  if (!forge && earlier?.pull?.state === "open")
    throw new Refusal("forge_failed", `Nothing was done, because the forge of ${earlier.pull.url} did not answer.`);
  const owner = (await addressOf(from.url, user.env))?.owner ?? "";
  let pull = forge && earlier && (await findPull(forge, earlier, owner));
  if (earlier && pull) store.pullRequests.update(earlier.id, { pull: summaryOf(pull) });

  const [{ tips }, { tips: baseTips }] = await Promise.all([from.branches(), into.branches()]);
  const pushed = tips.get(branch);
  if (pull && pull.state !== "open") {
    if (pushed || own?.id === earlier?.id || (await commitOf(git, ref)))
      throw new Refusal(
        "outdated",
        `${pull.html_url} is ${pull.state}. For newer work, name a new branch.`,
        branch,
        "correct",
      );
    [earlier, pull] = [undefined, undefined];
  }
  if (pushed && earlier) await from.fetch(branch, pushed);
  if (pushed && !pull && !(earlier && (await isAncestor(git, earlier.first, pushed))))
    throw new Refusal(
      "name_taken",
      `branch: ${from.name} has a ${branch} that deleg8 did not make. Name another.`,
      branch,
    );
  await into.fetch(route.base, baseTips.get(route.base) ?? "");

  const published = [...tips.values(), ...baseTips.values()];
  if (pushed) await catchUp(git, publication, pushed, published);
  // Asked first, so that a refusal leaves no branch behind that has the user's commits.
  await agentsCommits(git, publication, (await commitOf(git, ref)) || "HEAD", published);
  return { route, from, forge, owner, earlier, pull, pushed, published };
}

async function push(publication: Publication, target: Target): Promise<Published> {
  const { user, store, key, branch } = publication;
  const { route, from, forge, earlier, pushed, published } = target;
  const { git } = from;
  const head = await commitOf(git, `refs/heads/${branch}`);
  const isOnBranch = [...store.worktrees.committersOn(branch).values()].includes(key);
  if (!head || !isOnBranch) return {};
  for (const commit of await agentsCommits(git, publication, head, published)) {
    for (const work of unnamedWork(publication, commit.key))
      await refuseRiskyWork(git, commit.id, work, secretsOf(user.root));
  }

  // Stored first, so that after a crash the branch is known to be deleg8's and its pull request is looked for.
  const { pushRemote, baseRemote, base } = route;
  const id = earlier?.id ?? crypto.randomUUID();
  const facts = { pushRemote, baseRemote, base, head, first: (pushed && earlier?.first) || head };
  store.atomically(() => {
    store.pullRequests.add(user.root, { id, branch, at: Date.now(), told: [], ...facts }, key);
    store.pullRequests.update(id, facts);
  });
  await store.flush();
  if (head !== pushed) await from.push(head, branch, !pushed);
  const done = `${branch} is pushed to ${from.name}`;
  if (!forge)
    return { pushNote: `${done}, which did not answer as GitHub, Gitea or Forgejo. Open the pull request there.` };
  const pull = await openOrDescribe(forge, publication, target, id, head !== pushed).catch((error) => {
    throw rephrased(
      error,
      (why) => `${done}, but its pull request is not up to date. ${why} It is safe to repeat this.`,
    );
  });
  store.pullRequests.update(id, { pull: summaryOf(pull) });
  return { pr: store.pullRequests.shown(key) };
}

async function openOrDescribe(
  forge: Forge,
  { key, branch, title, story }: Publication,
  { route: { base }, owner, pull }: Target,
  id: string,
  hasNewCommits: boolean,
): Promise<Pull> {
  const head = owner === forge.address.owner ? branch : `${owner}:${branch}`;
  if (!pull) return forge.open({ head, base, title, body: described(startMarker(id), key, story) });
  // Read again, since someone may have edited it while the work was checked.
  const body = (await forge.pull(pull.number)).body ?? "";
  if (hasNewCommits || !body.includes(startMarker(key))) await forge.describe(pull.number, described(body, key, story));
  return pull;
}

const summaryOf = ({ number, html_url: url, state }: Pull): PullRequestRecord["pull"] => ({ number, url, state });

/** It may have been opened with no answer stored. It may have ended since, and Gitea then forgets its branch's name. */
async function findPull(forge: Forge, record: PullRequestRecord, owner: string): Promise<Pull | undefined> {
  if (record.pull) return forge.pull(record.pull.number);
  for await (const pull of forge.pulls(`${owner}:${record.branch}`)) {
    if (Date.parse(pull.created_at) < record.at - CLOCK_MARGIN_MS) break;
    const isOfBranch =
      pull.head.ref === record.branch && pull.head.repo?.owner.login.toLowerCase() === owner.toLowerCase();
    if ((isOfBranch && pull.state === "open") || pull.body?.includes(startMarker(record.id))) return pull;
  }
  return undefined;
}

/** Moves the local branch to what others have pushed. The agent's commits that this drops are made again on top. */
async function catchUp(
  git: Git,
  { store, key, branch }: Destination,
  pushed: string,
  published: string[],
): Promise<void> {
  const local = await commitOf(git, `refs/heads/${branch}`);
  if (local && (await isAncestor(git, pushed, local))) return;
  const committers = store.worktrees.committersOn(branch);
  const dropped = local ? await commitsBeyond(git, local, published) : [];
  if (dropped.some(({ id }) => committers.get(id) !== key)) {
    const cause = `Nothing was pushed, because ${branch} has other commits here than on the remote. Merge the two, and try again.`;
    throw new Refusal("conflict", cause, branch);
  }
  await git(["branch", "--force", "--no-track", "--", branch, pushed]);
}

/** The commits that a push of `tip` would publish, each with its agent's key. It refuses if any is the user's. */
async function agentsCommits(
  git: Git,
  { store, branch }: Destination,
  tip: string,
  published: string[],
): Promise<{ id: string; key: string }[]> {
  const commits = await commitsBeyond(git, tip, published);
  const committers = store.worktrees.committersOn(branch);
  refuseUsersCommits(
    commits.filter(({ id }) => !committers.has(id)),
    branch,
  );
  return commits.map(({ id }) => ({ id, key: committers.get(id) ?? "" }));
}

/** The parts of an agent's commit that the caller has not named: all of it, or the code that the agent came `after`. */
function unnamedWork({ store, named }: Publication, key: string): Work[] {
  const nameOf = (author: string): string | undefined => store.agents.byKey(author)?.name;
  if (!named.includes(key)) return [{ agent: nameOf(key) ?? "a removed agent", paths: [] }];
  const { absorbed = [], edits = [] } = store.worktrees.get(key) ?? {};
  return [...Map.groupBy([...absorbed, ...edits], ({ author }) => author)].flatMap(([author, own]) => {
    // One that has been removed cannot be named, so its code counts as this agent's.
    const agent = !named.includes(author) && nameOf(author);
    return agent ? { agent, paths: sortedNames(own.map(({ path }) => path)) } : [];
  });
}
