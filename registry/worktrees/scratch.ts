import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { rewrite } from "../changes/rewrite.ts";
import { namesIn } from "../files.ts";
import { onDisk, type Path, toText } from "../git/byte-paths.ts";
import { gitIn } from "../git/git.ts";
import { gitFolders, isCheckout } from "../git/project.ts";
import { entriesOf, SUBMODULE } from "../git/repository.ts";
import { paced } from "../pace.ts";
import type { Edit, Version } from "../schemas/edits.ts";
import { asideFolder, type Env, type Home, inState, privateFolder } from "../schemas/home.ts";
import type { Store } from "../store/store.ts";
import type { Base, DependencyCopy } from "../store/worktrees.ts";
import { filesIn, planEdits } from "./apply.ts";
import { copyBuiltCrates } from "./cargo.ts";
import { takeFiles } from "./checkout.ts";
import { copyDependencies, discard, ifUnchanged, passOn } from "./copies.ts";
import { type Dependency, dependenciesIn, lastOfEachPath } from "./dependencies.ts";
import { planFiles } from "./fill.ts";
import { removeFolder } from "./folders.ts";
import { gitFolderOf, linkGitFolder, moveHead } from "./git-folder.ts";
import { ignoredFiles } from "./leftovers.ts";
import { type Listing, versionsIn } from "./listing.ts";
import { copyIgnored, copyMissing } from "./setup.ts";
import { sparesOf } from "./spares.ts";
import { outcomeOf } from "./work.ts";
import type { Worktree } from "./worktree.ts";

// A scratch worktree lasts for one trial. It has no record: its name alone tells the next daemon to remove it.

const SCRATCH = "trial-";

/** What a trial runs on. It also gets the agent's dependencies and the ignored files that its worktree was given. */
export interface TrialFiles {
  /** A commit, or a base with edits on top, whose content is kept. By default, the user's present files. */
  source?: string | { base: Base; listing: Listing; edits: Edit[] };
  /** These take the place of the agent's. */
  dependencies?: Dependency[];
  /** Add the ignored files that the agent wrote in its worktree, but for build output. */
  withUndelivered?: boolean;
  /** What these paths hold in the end, whatever the rest gave them. Their content is kept. */
  changes?: Map<Path, Version>;
}

export function newScratchKey(): string {
  return SCRATCH + crypto.randomUUID().slice(0, 8);
}

/** Writes a commit's files as the user's own checkout of it would have them, with those of its submodules. */
async function checkOut(repository: string, commit: string, into: string, index: string, env: Env): Promise<void> {
  const git = gitIn(into, env, {
    GIT_DIR: gitFolders(repository)[0] ?? "",
    GIT_WORK_TREE: into,
    GIT_INDEX_FILE: index,
  });
  await rm(index, { force: true });
  await git(["read-tree", "--reset", "-u", "--no-recurse-submodules", commit]);
  for (const [path, entry] of await entriesOf(git, commit)) {
    const [inner, id] = [join(repository, toText(path)), entry.slice(SUBMODULE.length + 1)];
    if (entry.startsWith(SUBMODULE) && isCheckout(inner))
      await checkOut(inner, id, join(into, toText(path)), `${index}-submodule`, env);
  }
}

async function writeSource(scratch: Worktree, source: TrialFiles["source"]): Promise<void> {
  const { key, root, checkout, env } = scratch;
  if (typeof source === "string") {
    await checkOut(checkout.root, source, root, join(gitFolderOf(root), "index"), env);
    await gitIn(root, env)(["update-ref", "--no-deref", "HEAD", source]);
    return;
  }
  const { base, listing, edits } = source ?? { ...(await takeFiles(checkout, { into: root })), edits: [] };
  const uncommitted = edits.map((edit) => ({ ...edit, author: key, pieces: [] }));
  await moveHead(checkout, root, env, { key, base, edits: uncommitted }, listing);
  if (!source) return;
  const { plan } = await planFiles(scratch, new Map([...versionsIn(listing), ...outcomeOf(edits)]));
  await rewrite([plan], key, () => {});
}

async function writeChanges({ tree, folder, key }: Worktree, changes: Map<Path, Version>): Promise<void> {
  const edits: Edit[] = [];
  await paced(changes, async ([path, after]) => edits.push({ path, before: await tree.versionAt(path), after }));
  const plan = await planEdits(tree, filesIn(edits), folder, (files) => `These could not be put in place: ${files}.`);
  await rewrite([plan], key, () => {});
}

/** The ignored files that a trial takes from the agent's worktree. Build output could be stale, and is left out. */
async function ignoredFor(agents: Worktree, { withUndelivered }: TrialFiles): Promise<Path[]> {
  const { given, written } = await ignoredFiles(agents.journal(), await agents.record());
  const paths: Path[] = [];
  for (const path of withUndelivered ? [...given, ...written] : given)
    if (!(await agents.tree.isOutput(path))) paths.push(path);
  return paths;
}

type Copies = Record<string, DependencyCopy>;

/** Those of the worktree `from`, or the user's, and `others` in their place. */
async function takeDependencies(
  { root, checkout, env }: Worktree,
  others: Dependency[] = [],
  from?: Worktree,
): Promise<Copies> {
  const copy = (own: Dependency[]): Promise<Copies> =>
    copyDependencies(lastOfEachPath([...own, ...others]), checkout, root);
  if (!from) return copy(await dependenciesIn(checkout.root, env));
  // Its own could be put away in the middle of the copy.
  return from.exclusively(async () => {
    const record = await from.record();
    return copy([...(await dependenciesIn(from.root, env, record.dependencies)), ...sparesOf(from, record)]);
  });
}

/** `agents` is the worktree of the agent whose check is to run, if it has one. `copy` is its `worktree_copy`. */
export async function fillScratch(
  scratch: Worktree,
  files: TrialFiles,
  copy: string[],
  agents?: Worktree,
): Promise<Copies> {
  const { root, checkout, folder } = scratch;
  await linkGitFolder(checkout, root);
  await writeSource(scratch, files.source);
  await mkdir(onDisk(root, folder), { recursive: true });
  const copies = await takeDependencies(scratch, files.dependencies, agents);
  if (agents) await copyMissing(agents.tree, scratch.tree, await ignoredFor(agents, files));
  await copyIgnored(checkout, scratch.tree, copy);
  await copyBuiltCrates(scratch);
  if (files.changes) await writeChanges(scratch, files.changes);
  return copies;
}

/** Call when the trial has ended, with what `fillScratch` gave. */
export async function passOnDependencies({ root, checkout }: Worktree, copies: Copies): Promise<void> {
  for (const [path, copy] of Object.entries(copies)) {
    const found = await ifUnchanged(root, path, copy);
    if (found && copy.fingerprint) await passOn(checkout.home, { path, tree: root }, copy.fingerprint, found);
  }
}

export async function removeScratch(home: Home, store: Store, key: string): Promise<void> {
  // The folder goes last, since it is how the rest is found after a crash.
  store.ifRoom(() => {
    store.snapshots.leave(key);
    store.journal.forget(key);
  });
  const root = join(home.worktrees, key);
  await discard(home, root);
  for (const folder of [asideFolder(home, key), privateFolder(home, key), gitFolderOf(root)])
    await removeFolder(folder);
}

/** Call when the daemon starts, for those that a crash left. */
export async function removeAllScratch(home: Home, store: Store): Promise<void> {
  await removeFolder(inState(home, "trash"));
  for (const name of namesIn(home.worktrees))
    if (name.startsWith(SCRATCH)) await removeScratch(home, store, name.replace(/\.git$/, ""));
}
