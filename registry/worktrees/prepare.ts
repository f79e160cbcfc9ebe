import { rewrite } from "../changes/rewrite.ts";
import { pathsOf } from "../changes/versions.ts";
import { inWords } from "../git/paths.ts";
import type { Edit } from "../schemas/edits.ts";
import type { WorkEdit, WorktreeRecord } from "../store/worktrees.ts";
import { planEdits } from "./apply.ts";
import { betweenMerges, requireBranch, sameBranch, type Taken, takeFiles } from "./checkout.ts";
import { breakAllLinks, findDependencies, shareDependencies } from "./dependencies.ts";
import { BEFORE } from "./git-folder.ts";
import { readListing } from "./listing.ts";
import { type Rebased, rebase } from "./rebase.ts";
import { type Roots, redirectedVariables } from "./redirect.ts";
import { copyIgnored, runSetup } from "./setup.ts";
import { openWork, saveRecord } from "./work.ts";
import type { Closed, Worktree } from "./worktree.ts";

/** The files that say which dependencies are to be installed. */
const MANIFEST =
  /(^|\/)(package\.json|package-lock\.json|pnpm-lock\.yaml|bun\.lockb?|requirements[\w.-]*\.txt|pyproject\.toml|go\.mod|[\w.]+\.lock)$/;

export interface Preparation {
  /** The keys of the agents that this one comes after. They count before the first turn, and are remembered. */
  after: string[];
  /** Gitignore patterns of ignored files to copy. */
  copy: string[];
  setup?: string;
  /** Bring in the user's present files, and the newest code of the agents that this one comes after. */
  sync?: boolean;
  /** The agent only reads, so it follows those that it comes after at every turn. */
  readOnly?: boolean;
  /** The gate calls `breakLink` before each change to a file in this turn, so dependencies can be hard links. */
  breaksLinks?: boolean;
}

export function rootsOf({ checkout, root }: Worktree): Roots {
  return { project: checkout.root, worktree: root };
}

export function usersPresentFiles({ checkout }: Worktree, { listing }: Closed): Promise<Taken> {
  return betweenMerges(checkout, () => takeFiles(checkout, { earlier: listing }));
}

/** Makes edits to a worktree's files and stores its record, all or nothing. */
export async function moveFiles(
  worktree: Worktree,
  edits: Edit[],
  record: WorktreeRecord,
  pins?: string[],
): Promise<void> {
  const refusal = (files: string): string =>
    `Nothing was changed, because these files in ${worktree.root} are in the way of newer code: ${files}. Move them away.`;
  const plan = await planEdits(worktree.tree, edits, worktree.folder, refusal);
  await rewrite([plan], worktree.key, () => saveRecord(worktree.store, record, pins));
}

/** Gives a worktree the user's dependencies again if they have changed what is to be installed, and no agent here has. */
export async function renewDependencies(
  worktree: Worktree,
  { record, edits }: Rebased,
  mayLink: boolean,
): Promise<string[]> {
  const hasManifest = (some: Edit[]): boolean => pathsOf(some).some((path) => MANIFEST.test(path));
  if (!hasManifest(edits) || hasManifest(record.edits)) return record.linked;
  return share(worktree, record, mayLink);
}

async function share(worktree: Worktree, record: WorktreeRecord, mayLink: boolean): Promise<string[]> {
  const { checkout, store } = worktree;
  const paths = await findDependencies(checkout.git, checkout.root);
  const all = [...new Set([...record.linked, ...paths])];
  // A crash must not leave links that the record knows nothing of.
  if (mayLink && paths.length > 0) store.atomically(() => store.worktrees.save({ ...record, linked: all }));
  const linked = await shareDependencies(paths, rootsOf(worktree), mayLink);
  return [...record.linked.filter((path) => !paths.includes(path)), ...linked];
}

function inWordsForAgent({ edits, conflicts }: Rebased, { after, stage }: WorktreeRecord): string {
  const notes: string[] = [];
  if (stage === "ready" && edits.length > 0) {
    notes.push(`Newer code has come into these files, so read them again: ${inWords(pathsOf(edits))}.`);
  }
  if (after.length > 0 && (stage !== "ready" || edits.length > 0)) {
    notes.push(`\`git diff ${BEFORE} HEAD\` shows the changes of the agents that you come after.`);
  }
  if (conflicts.length > 0) {
    notes.push(
      `Two changes conflict in: ${inWords(conflicts)}. Each conflict has markers, in its file or in a note ` +
        "beside it that ends in .conflict. Your work cannot be merged until you have settled each and removed the markers.",
    );
  }
  return notes.join("\n");
}

/** Whether to take the user's present files as the base. */
async function takesFiles(
  worktree: Worktree,
  record: WorktreeRecord,
  others: (WorktreeRecord | undefined)[],
  asked: boolean,
): Promise<boolean> {
  if (asked) return true;
  if (record.stage === "ready") return (await sameBranch(worktree.checkout, record.base)) !== undefined;
  // The work of an agent without a worktree is in the user's files. One that has synced rests on them.
  if (others.every((other) => other && other.base.at <= record.base.at)) return false;
  await requireBranch(worktree.checkout, record.base, []);
  return true;
}

async function sync(worktree: Worktree, others: (WorktreeRecord | undefined)[], steps: Preparation): Promise<string> {
  const closed = await worktree.close();
  const { record, listing } = closed;
  const isFirst = record.stage === "created";
  const taken = (await takesFiles(worktree, record, others, !!steps.sync))
    ? await usersPresentFiles(worktree, closed)
    : undefined;
  const next = taken ?? { base: record.base, listing };
  const incoming: WorkEdit[] = others.flatMap((other) => other?.edits ?? []);
  const rebased = await rebase(worktree.checkout, record, listing, next, incoming);
  const after = isFirst ? steps.after : record.after;
  const synced: WorktreeRecord = { ...rebased.record, after, stage: isFirst ? "inherited" : record.stage };
  await moveFiles(worktree, rebased.edits, synced, taken?.pins);
  const followed = await worktree.followBase({ record: synced, listing: next.listing });
  if (record.stage === "ready") {
    const linked = await renewDependencies(worktree, { ...rebased, record: followed }, !!steps.breaksLinks);
    saveRecord(worktree.store, { ...followed, linked });
  }
  return inWordsForAgent(rebased, { ...record, after });
}

async function setUp(
  worktree: Worktree,
  { copy, setup, breaksLinks }: Preparation,
  signal: AbortSignal,
): Promise<void> {
  const { checkout, key, root, env } = worktree;
  const record = await worktree.record();
  // Nothing breaks links for the set-up command, which runs outside the sandbox.
  const linked = await share(worktree, record, !!breaksLinks && !setup);
  await copyIgnored(checkout, worktree.tree, copy);
  if (setup) await runSetup(setup, root, { ...env, ...redirectedVariables(env, rootsOf(worktree)) }, signal);
  const made =
    setup || copy.length > 0
      ? await openWork(worktree.journal(), record, await readListing(checkout.kept, record.base.listing), "stays")
      : [];
  const edits = [...record.edits, ...made.map((edit) => ({ ...edit, author: key, pieces: [] }))];
  saveRecord(worktree.store, { ...record, edits, linked, stage: "ready" });
}

/** Gets a worktree ready for a turn. Gives what the agent must be told of it, which is mostly nothing. */
export async function prepare(
  worktree: Worktree,
  steps: Preparation,
  handOver: (key: string) => Promise<WorktreeRecord | undefined>,
  signal: AbortSignal,
): Promise<string> {
  const { stage, after } = await worktree.exclusively(() => worktree.record());
  const keys = stage === "created" ? steps.after : after;
  const syncs = steps.sync || (keys.length > 0 && (stage !== "ready" || steps.readOnly));
  const others = syncs ? await Promise.all(keys.map(handOver)) : [];
  return worktree.exclusively(async () => {
    const note = syncs ? await sync(worktree, others, steps) : "";
    if ((await worktree.record()).stage !== "ready") await setUp(worktree, steps, signal);
    let record = await worktree.record();
    if (record.staleHead) {
      record = await worktree.followBase({
        record,
        listing: await readListing(worktree.checkout.kept, record.base.listing),
      });
    }
    if (record.linked.length > 0 && !steps.breaksLinks) {
      await breakAllLinks(record.linked, worktree.root);
      saveRecord(worktree.store, { ...record, linked: [] });
    }
    return note;
  });
}
