import type { Call } from "../agents/call.ts";
import type { Fleet } from "../agents/fleet.ts";
import { isBusy } from "../agents/lifecycle.ts";
import { namesOf } from "../changes/journal.ts";
import { countLines } from "../changes/line-counts.ts";
import { Tree } from "../changes/tree.ts";
import { ABSENT, joined } from "../changes/versions.ts";
import { admitToMerge } from "../checks/merging.ts";
import { paced } from "../pace.ts";
import { messageOf } from "../refusal.ts";
import type { Edit } from "../schemas/edits.ts";
import { gravest } from "../schemas/findings.ts";
import { type Group, group, type ReportRow } from "../schemas/report.ts";
import type { AgentView } from "../schemas/results.ts";
import { rejectionOf } from "../store/needs.ts";
import type { AgentRecord, TurnResult } from "../store/records.ts";
import { oneLine } from "../text.ts";
import { filesIn } from "../worktrees/apply.ts";
import { branchesOf, whereIsWork } from "../worktrees/whereabouts.ts";
import { ownEdits } from "../worktrees/work.ts";
import { compact } from "./agent.ts";
import { landedEdits } from "./landed-diff.ts";
import { removedRow, row } from "./rows.ts";

/** Agents as the report and a batch's pane show them. It reads the store, and never a worktree. */

const TEXT = 300;
const FILES = 20;
const byName: (a: string, b: string) => number = new Intl.Collator("en", { numeric: true }).compare;
const NEED_A_LOOK: Group[] = ["question", "doubt", "rejected", "failed", "held"];

/** All of an agent's work that has not been undone, merged or not. */
function editsOf({ store }: Fleet, key: string): Edit[] {
  const worktree = store.worktrees.get(key);
  const recorded = worktree ? ownEdits(worktree) : [];
  const lastEntry = worktree?.lastEntry ?? 0;
  const newer = store.journal
    .standing(key)
    .filter(({ id, author }) => id > lastEntry && author !== "build" && author !== "unattributed");
  return filesIn(joined<Edit>([...recorded, ...newer]));
}

/** A file that only moved was not deleted, and none of its lines changed. */
function withoutMoves(edits: Edit[]): Edit[] {
  const arrivals = Map.groupBy(edits, ({ before, after }) => before === ABSENT && after);
  const moves = new Set(
    edits.flatMap((edit) => {
      const arrival = edit.after === ABSENT && arrivals.get(edit.before)?.pop();
      return arrival ? [edit, arrival] : [];
    }),
  );
  return edits.filter((edit) => !moves.has(edit));
}

function groupOf(record: AgentRecord, { needs, branch }: AgentView, hasWork: boolean, wasUndone: boolean): Group {
  const { state, outcome, removed, doubts, spec } = record;
  const objection = rejectionOf(record) ? "rejected" : doubts?.length ? "doubt" : undefined;
  // A turn whose reviewers never approve ends as failed, and their finding says more than that.
  if (needs === "failed" && objection === "rejected") return objection;
  if (needs && needs !== "unmerged") return needs;
  if (!removed && isBusy(state)) return "working";
  // A removed agent needs nobody, but its work is no better for that.
  if (removed && objection && (branch || (hasWork && !spec.place.worktree))) return objection;
  if (!outcome || outcome === "aborted" || outcome === "blocked") return "stopped";
  if (outcome !== "completed") return "failed";
  if (needs || branch) return "unmerged";
  if (hasWork) return "landed";
  return wasUndone ? "undone" : "unchanged";
}

function lastTurn(result: TurnResult | undefined): Partial<ReportRow> {
  if (!result) return {};
  const { text, error, question, checks, review, resumed, fallback, messages, violations, unattributed } = result;
  const failed = checks.filter(({ exit_code }) => exit_code !== 0);
  return compact({
    text: oneLine(text, TEXT),
    error,
    question,
    checks: failed.map((check) => ({ ...check, output: check.output?.slice(-2 * TEXT) })),
    tries: checks[0] && (checks[0].tries ?? 1),
    rounds: review?.rounds,
    resumed,
    fallback,
    messages: messages.slice(-1).map((message) => oneLine(message, TEXT)),
    violations: violations.slice(0, 1).map(({ cause }) => oneLine(cause, TEXT)),
    unattributed_files: unattributed.slice(0, FILES),
  });
}

function verdictOn({ review }: AgentRecord): Partial<ReportRow> {
  if (!review || review.superseded) return {};
  const hasFinding = review.verdict === "request_changes" || review.findings.length > 0;
  return { verdict: review.verdict, finding: hasFinding ? oneLine(gravest(review), 2 * TEXT) : undefined };
}

/** Work that an agent has through `after` would come along with its own. */
function heldBack({ store }: Fleet, record: AgentRecord): string | undefined {
  try {
    admitToMerge(store, record, []);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

function reportRow(fleet: Fleet, record: AgentRecord, edits: Edit[]): ReportRow {
  const agent = record.removed ? undefined : fleet.agent(record);
  const view = agent ? row(fleet, agent) : removedRow(record);
  const turn = lastTurn(agent ? fleet.shownTurn(agent)?.result : record.removed?.result);
  const files = namesOf(edits);
  const wasUndone = fleet.store.journal.undoneTurns(record.key).length > 0;
  const group = groupOf(record, view, files.length > 0 || !!turn.unattributed_files, wasUndone);
  const merged = landedEdits(fleet.store, record.key).length > 0 || undefined;
  const facts = compact({
    ...view,
    ...turn,
    ...verdictOn(record),
    review: undefined,
    branch: view.branch ?? branchesOf(whereIsWork(fleet.store, record.key)).at(-1),
    doubts: ["working", "unchanged", "undone"].includes(group) ? undefined : record.doubts,
    changed_files: files.slice(0, FILES),
    deleted_files: namesOf(withoutMoves(edits).filter(({ after }) => after === ABSENT)),
    merged,
    needs_install: merged && fleet.store.worktrees.get(record.key)?.needsInstall,
    held_back: view.needs === "unmerged" ? heldBack(fleet, record) : undefined,
  });
  const isMeantToWrite = record.spec.rules.sandbox !== "read-only" && !record.spec.result_schema;
  const worthALook = [
    NEED_A_LOOK.includes(group),
    group === "unchanged" && isMeantToWrite,
    facts.verdict === "incomplete",
    ...[facts.doubts, facts.finding, facts.deleted_files, facts.unattributed_files, facts.held_back],
    ...[facts.stalled, facts.messages, facts.violations, facts.fallback, facts.needs_install],
  ];
  return { ...facts, group, plain: !worthALook.some(Boolean), changed: files.length };
}

/** A row for each of these agents, which may have been removed, sorted by what needs a person. */
export async function reportRows({ fleet, caller }: Call, records: AgentRecord[]): Promise<ReportRow[]> {
  const all: { root: string; edits: Edit[]; view: ReportRow }[] = [];
  await paced(records, (record) => {
    const edits = editsOf(fleet, record.key);
    all.push({ root: record.spec.place.project.root, edits, view: reportRow(fleet, record, edits) });
  });
  for (const [root, agents] of Map.groupBy(all, ({ root }) => root)) {
    const tree = Tree.at(root, fleet.home, fleet.store, caller.env);
    const lists = agents.map(({ edits }) => withoutMoves(edits));
    // The folder of another project may be gone, and the rest of the report must not go with it.
    const counts = await countLines(tree, lists).catch(() => []);
    for (const [index, { view }] of agents.entries()) view.lines = counts[index];
  }
  const rank = (view: ReportRow): number => 2 * group.options.indexOf(view.group) + Number(view.plain);
  return all.map(({ view }) => view).sort((a, b) => rank(a) - rank(b) || byName(a.agent_id, b.agent_id));
}
