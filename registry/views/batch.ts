import type { Agent } from "../agents/agent.ts";
import { describeFailure, failureOf, tally } from "../agents/batches.ts";
import type { Call } from "../agents/call.ts";
import type { Fleet } from "../agents/fleet.ts";
import { isBusy } from "../agents/lifecycle.ts";
import type { AgentView, Outcome, Troubled } from "../schemas/results.ts";
import type { BatchRecord, Member } from "../store/batches.ts";
import { rejectionOf } from "../store/needs.ts";
import { oneLine } from "../text.ts";
import { toUsage } from "../turns/usage.ts";
import { briefDoubts, briefReview, compact } from "./agent.ts";
import { markTold } from "./notices.ts";

/** The details of a batch's agents get this many characters, whatever its size. */
const DETAILS = 1600;
const LINE = 240;
/** The outcome of a batch is the first of these that any of its agents has. */
const WORST_FIRST: Outcome[] = ["blocked", "failed", "timed_out", "interrupted", "over_budget", "aborted", "completed"];

/** As many of these as fit in a model's context, and how many more there are. A terminal gets all. */
export function fitting<Item, View>(
  { caller }: Call,
  items: Item[],
  view: (item: Item) => View,
): { shown: View[]; more?: number } {
  const shown: View[] = [];
  let size = 0;
  for (const item of items) {
    const each = view(item);
    size += JSON.stringify(each).length;
    if (size > DETAILS && shown.length > 0 && !caller.whole) break;
    shown.push(each);
  }
  return { shown, more: items.length - shown.length || undefined };
}

/** Lower is more urgent. Nothing for an agent that is doing well. */
function urgency(
  fleet: Fleet,
  { name, state, outcome, rejected, doubts, messages, violations }: Member,
): number | undefined {
  const ended = state === "queued" && !fleet.live.get(name)?.held ? null : outcome;
  const signs = [
    ended === "blocked",
    ended && ended !== "completed" && ended !== "aborted",
    fleet.live.get(name)?.run?.clock.stalled,
    ended === "completed" && rejected,
    ended === "completed" && doubts,
    messages || fleet.live.get(name)?.run?.turn.record.result.messages.length,
    violations,
  ];
  const first = signs.findIndex(Boolean);
  return first < 0 ? undefined : first;
}

function troubled(fleet: Fleet, agent: Agent): Troubled {
  const result = fleet.shownTurn(agent)?.result;
  // A failure's error has the gravest finding already.
  const rejection = result?.outcome === "completed" ? rejectionOf(agent.record) : undefined;
  return compact({
    agent_id: agent.record.name,
    outcome: result?.outcome,
    stalled: agent.run?.clock.stalled || undefined,
    question: result?.question && oneLine(result.question, 2 * LINE),
    error:
      result?.error && !result.question
        ? oneLine(describeFailure(failureOf(agent.record, result)), 2 * LINE)
        : undefined,
    review: rejection && briefReview(rejection),
    doubts: briefDoubts(result?.doubts),
    messages: result?.messages.slice(-1).map((message) => oneLine(message, LINE)),
    violations: result?.violations.slice(0, 1).map((violation) => oneLine(violation.cause, LINE)),
  });
}

function changesText({ store, root }: Fleet, batch: string, members: Member[]): string {
  const files = store.batches.changedFiles(root, batch);
  const idle = members.filter(({ outcome, changed }) => outcome === "completed" && !changed).length;
  if (files === 0) return idle ? "No files changed." : "";
  return `Files changed: ${files}.${idle ? ` Agents that completed and changed none: ${idle}.` : ""}`;
}

/** A batch as one result: counts, and details only of the agents that need attention. */
export function batchView(call: Call, { name, spent }: BatchRecord, notes: string[] = []): AgentView {
  const { fleet } = call;
  const members = fleet.store.batches.members(fleet.root, name);
  const counts = tally(members);
  const state = (["running", "queued"] as const).find((each) => counts[each]) ?? "idle";
  const urgent = members
    .flatMap((member) => {
      const rank = urgency(fleet, member);
      return rank === undefined ? [] : [{ rank, name: member.name }];
    })
    .sort((a, b) => a.rank - b.rank);
  const { shown, more } = fitting(call, urgent, ({ name }) => troubled(fleet, fleet.find(name)));
  const waiting = [...fleet.busyIn(name)].filter(({ record }) => record.state === "queued");
  const warning = members[0] && fleet.shownTurn(fleet.find(members[0].name))?.result.warning;
  markTold(call, [name, ...members.map((member) => member.name)]);
  return compact({
    agent_id: name,
    state,
    outcome: isBusy(state) ? undefined : WORST_FIRST.find((outcome) => counts[outcome]),
    counts,
    waiting: (waiting.find(({ held }) => held) ?? waiting[0])?.waitReason?.why,
    attention: shown,
    more,
    usage: toUsage(spent),
    note: [...notes, changesText(fleet, name, members), more && "output lists each agent."].filter(Boolean).join(" "),
    warnings: warning ? [warning] : [],
  });
}
