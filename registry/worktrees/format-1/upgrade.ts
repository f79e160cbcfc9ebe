import { existsSync } from "node:fs";
import { rm, rmdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { Tree } from "../../changes/tree.ts";
import { namesIn, writeWhole } from "../../files.ts";
import { gitIn } from "../../git/git.ts";
import { gitFolders, isCheckout, type Project } from "../../git/project.ts";
import { log } from "../../log.ts";
import { serially } from "../../pace.ts";
import { realPath } from "../../paths.ts";
import { messageOf, Refusal } from "../../refusal.ts";
import type { Env, Home } from "../../schemas/home.ts";
import type { Place } from "../../store/records.ts";
import type { Store } from "../../store/store.ts";
import { baseRef, linkGitFolder, moveHead } from "../git-folder.ts";
import { readListing } from "../listing.ts";
import { saveRecord } from "../work.ts";
import { OldContent } from "./content.ts";
import { type OldWorktree, readOld } from "./old-files.ts";
import { journalOf } from "./old-turns.ts";
import { recordOf } from "./old-worktree.ts";

// Each agent's turns and worktree go into the store in one transaction. The old files go last, and every step before
// that can be repeated, so a crash at any point is made good by the next start.

interface DaemonState {
  home: Home;
  store: Store;
  env: Env;
}

function oldFolders({ root }: Home): string[] {
  return namesIn(join(root, "snapshots")).map((name) => join(root, "snapshots", name));
}

function isThere({ root, git }: Project): boolean {
  return git ? isCheckout(root) : existsSync(root);
}

async function convertAgent(
  { home, store, env }: DaemonState,
  checkout: Tree,
  folder: string,
  key: string,
): Promise<void> {
  using _ = checkout.kept.protect();
  const [own, root] = [join(folder, "agents", key), join(realPath(home.worktrees), key)];
  const old = readOld<OldWorktree>(own, "worktree");
  const isPresent = old && !old.stage.startsWith("remov") && existsSync(root);
  if (isPresent) await linkGitFolder(checkout, root);
  if (!store.worktrees.get(key) && store.journal.standing(key).length + store.journal.undoneTurns(key).length === 0) {
    const git = gitIn(folder, env, { GIT_DIR: join(folder, "git") });
    const content = new OldContent(old ? Tree.at(root, home, store, env) : checkout, git);
    const entries = store.agents.byKey(key) && (isPresent || !old) ? await journalOf(content, own, !!old) : [];
    const made = old && (await recordOf(content, checkout.git, { key, turn: entries.at(-1)?.turn ?? 0 }, old));
    if (made && !isPresent) {
      const branches = [`refs/heads/deleg8/*-${key}`, `refs/heads/deleg8-*-${key}`];
      made.record.keptOn =
        (await checkout.git(["for-each-ref", "--count=1", "--format=%(refname:lstrip=2)", ...branches])).trim() ||
        undefined;
    }
    store.atomically(() => {
      for (const entry of entries) store.journal.add(key, entry, false);
      if (made) saveRecord(store, { ...made.record, project: checkout.root }, made.pins);
    });
  }
  const record = store.worktrees.get(key);
  if (record && isPresent) {
    if (record.base.commit) await checkout.git(["update-ref", baseRef(key), record.base.commit]);
    await moveHead(checkout, root, env, record, await readListing(checkout.kept, record.base.listing));
    store.atomically(() => store.worktrees.save({ ...record, staleHead: false }));
  }
}

/** Deletes the old refs, git's own records of the old worktrees, and then the folder. */
async function free({ env }: DaemonState, folder: string, repository: string | undefined): Promise<void> {
  if (repository && existsSync(repository)) {
    const git = gitIn(folder, env, { GIT_DIR: repository });
    const input = await git(["for-each-ref", "--format=delete %(refname)", `refs/deleg8/${basename(folder)}`]);
    if (input) await git(["update-ref", "--stdin"], { input });
    for (const key of namesIn(join(folder, "agents")))
      await rm(join(repository, "worktrees", key), { recursive: true, force: true });
    await rmdir(join(repository, "worktrees")).catch(() => {});
  }
  await rm(folder, { recursive: true, force: true });
}

/** A folder without `layout` has been converted, or never held anything. */
function convert(daemon: DaemonState, folder: string, project: Project): Promise<void> {
  const { home, store, env } = daemon;
  return serially(folder, async () => {
    if (!existsSync(folder)) return;
    const repository = project.git ? gitFolders(project.root)[1] : undefined;
    if (existsSync(join(folder, "layout"))) {
      // The project may have moved.
      if (repository) await writeWhole(join(folder, "git/objects/info/alternates"), `${join(repository, "objects")}\n`);
      store.atomically(() => store.worktrees.markMerged(readOld<string[]>(folder, "merged") ?? []));
      const checkout = Tree.at(project.root, home, store, env);
      for (const key of namesIn(join(folder, "agents"))) await convertAgent(daemon, checkout, folder, key);
      await store.flush();
      await rm(join(folder, "layout"));
    }
    await free(daemon, folder, repository);
  });
}

/** Converts what release 0.1.0 stored. Call it at the daemon's start, before turns are recovered. */
export async function upgradeFormat1(daemon: DaemonState): Promise<void> {
  const { home, store } = daemon;
  for (const folder of oldFolders(home)) {
    const places = namesIn(join(folder, "agents")).map((key) => store.agents.byKey(key)?.spec.place);
    const project = places.find(Boolean)?.project;
    try {
      if (!project) await free(daemon, folder, readOld<{ repository: string }>(folder, "layout")?.repository);
      else if (isThere(project)) await convert(daemon, folder, project);
    } catch (error) {
      log(`${folder} is left for its agents' next call: ${messageOf(error)}`);
    }
  }
}

/** Converts an agent's project, if that could not be done at the start. Only a removal can do without the project. */
export async function upgradeAgent(options: DaemonState & Place, purpose?: "removal"): Promise<void> {
  const { home, key, project, worktree, agent } = options;
  const folder = oldFolders(home).find((each) => existsSync(join(each, "agents", key)));
  if (!folder) return;
  if (isThere(project)) return convert(options, folder, project);
  if (purpose === "removal" && !(worktree && existsSync(join(home.worktrees, key)))) {
    return rm(join(folder, "agents", key), { recursive: true });
  }
  throw new Refusal(
    "not_found",
    `The record of ${agent}'s work needs the project ${project.root}, which is missing. Put it back and try again.`,
    project.root,
  );
}
