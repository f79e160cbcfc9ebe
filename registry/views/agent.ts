import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import type { Fleet } from "../agents/fleet.ts";
import { worded } from "../schemas/problems.ts";
import type { AgentView, Check, Doubt, Frame } from "../schemas/results.ts";
import type { Review } from "../schemas/verdict.ts";
import { rejectionOf } from "../store/needs.ts";
import type { TurnRecord } from "../store/records.ts";
import { clip, duration, oneLine } from "../text.ts";
import { problemIn } from "../turns/turn.ts";
import { toUsage } from "../turns/usage.ts";

/** How much of a turn a result may show: characters of a text, and items of a list. */
export interface ViewLimits {
  text: number;
  items: number;
}

export const DIGEST: ViewLimits = { text: 1200, items: 15 };
export const WHOLE: ViewLimits = { text: Infinity, items: Infinity };

export function roomFor({ caller }: Call, room: ViewLimits = { text: 12_000, items: 60 }): ViewLimits {
  return caller.whole ? WHOLE : room;
}

/** Leaves out the empty fields. */
export function compact<View extends object>(view: View): View {
  // An agent's answer may rightly be an empty list.
  const filled = Object.entries(view).filter(
    ([field, value]) => value !== undefined && (field === "data" || value?.length !== 0),
  );
  return Object.fromEntries(filled) as View;
}

/** Shortens a frame's long fields. `rest` says how to read one whole, given the jq filter that makes it text. */
export function clipFields(frame: Frame, most: number, rest: (filter: string) => string): Frame {
  const fields = Object.entries(frame).map(([field, value]) => {
    const [text, filter] = typeof value === "string" ? [value, ""] : [JSON.stringify(value), " | tojson"];
    return [field, text.length > most ? clip(text, most, rest(`.${field}${filter}`)) : value];
  });
  return Object.fromEntries(fields);
}

/** A lock changes hands while agents wait for it, so its holder is looked up each time. */
function activityText({ locks }: Fleet, { record, run, activity }: Agent): string | undefined {
  const text = activity?.text;
  if (!text || text !== run?.transcript.lockWait) return text;
  const lock = locks.list().find(({ waiting }) => waiting.includes(record.name));
  return lock ? `waiting for the lock ${lock.pattern}, which ${lock.holder} holds` : "waiting for its turn at a lock";
}

export function presentView(fleet: Fleet, agent: Agent): AgentView {
  const { record, run, waitReason, activity } = agent;
  return {
    agent_id: record.name,
    state: record.state,
    activity: activityText(fleet, agent),
    activity_ms: activity && Date.now() - activity.since,
    stalled: run?.clock.stalled || undefined,
    waiting: record.state === "queued" ? waitReason?.why : undefined,
  };
}

export function progressLine(fleet: Fleet, agent: Agent): string {
  const { agent_id, state, activity, activity_ms = 0, waiting } = presentView(fleet, agent);
  return `${agent_id}: ${activity ? `${activity} (${duration(activity_ms)})` : [state, waiting].filter(Boolean).join(", ")}`;
}

export function changesNote(outcome: string | undefined, changed: string[]): string | undefined {
  return outcome === "completed" && changed.length === 0 ? "No files changed." : undefined;
}

/** For where many agents are shown at once. */
export function briefDoubts(doubts: Doubt[] = []): Doubt[] {
  return doubts.map(({ kind, text }) => ({ kind, text }));
}

/** The gravest findings, as many as `room` has place for. With no room for a digest, one. */
export function briefReview({ verdict, findings, rounds }: Review, room: ViewLimits = { text: 300, items: 1 }): Review {
  if (room === WHOLE) return { verdict, findings, rounds };
  const shown = findings.slice(0, Math.min(room.items, Math.ceil(room.text / DIGEST.text)));
  const brief = shown.map(({ also: _, ...finding }) => ({
    ...finding,
    reason: oneLine(finding.reason, Math.min(room.text, 600)),
  }));
  return { verdict, findings: brief, rounds };
}

export function turnView(turn: TurnRecord | undefined, room: ViewLimits): Partial<AgentView> {
  if (!turn) return {};
  const { outcome, text, fallback, messages, changed, unattributed, violations, checks } = turn.result;
  const { data, question, resumed, doubts, review } = turn.result;
  const dataFits = data === undefined || JSON.stringify(data).length <= room.text;
  const lists = {
    changed_files: changed,
    unattributed_files: unattributed,
    violations: violations.map((each) => worded(each)),
  };
  const problem = problemIn(turn.result);
  // An orchestrator has read the rest in `violations`.
  const refusals =
    room === WHOLE
      ? violations
      : violations.map(({ code, subject }) => ({
          code,
          subject: typeof subject === "string" ? clip(subject, DIGEST.text) : subject?.slice(0, room.items),
        }));
  const cut = Object.entries(lists).flatMap(([name, { length }]) => (length > room.items ? `${length} ${name}` : []));
  const rest = `read it all with output format=raw since_seq=${turn.since_seq ?? 0}`;
  const brief = ({ output = "", ...check }: Check): Check =>
    compact({
      ...check,
      output: check.exit_code === 0 && room.text < DIGEST.text ? "" : output.slice(-Math.max(room.text / 4, 300)),
    });
  return {
    outcome,
    text: clip(text, room.text, rest),
    // Half of a JSON value is of no use, so one that does not fit is left out.
    data: dataFits ? data : undefined,
    redacted: turn.result.redacted,
    question,
    error: problem && worded(problem),
    code: problem?.code,
    resumed,
    fallback,
    messages: messages.slice(-room.items).map((message) => clip(message, Math.max(room.text, DIGEST.text))),
    ...Object.fromEntries(Object.entries(lists).map(([name, list]) => [name, list.slice(0, room.items)])),
    refusals: refusals.slice(0, room.items),
    inferred: turn.result.inferred,
    checks: checks.map(brief),
    doubts: room.text < DIGEST.text ? briefDoubts(doubts) : doubts,
    review: review && briefReview(review, room),
    merge: turn.result.merge && clip(turn.result.merge, Math.max(room.text, DIGEST.text)),
    note: [
      checks.some(({ unchanged }) => unchanged) &&
        "verify passed with no file changed since it failed, so it may be flaky.",
      turn.result.redacted && "A secret was redacted from its data.",
      !dataFits && "Its data is too long to show; read it with output and jq=.data.",
      cut.length
        ? `Shortened from ${cut.join(" and ")}; output format=raw has all.`
        : changesNote(outcome, [...changed, ...unattributed]),
    ]
      .filter(Boolean)
      .join(" "),
  };
}

/** An agent as `spawn`, `send` and `status` give it. */
export function agentView(call: Call, agent: Agent, turn: TurnRecord | undefined, warnings: string[] = []): AgentView {
  const { record, connection, queue } = agent;
  const { name, spec, spent } = record;
  const own = turn?.result.spent;
  const rejection = rejectionOf(record);
  return compact({
    ...presentView(call.fleet, agent),
    batch: spec.batch,
    backend: spec.backend,
    machine: spec.machine,
    model: record.model ?? spec.choice.model,
    effort: spec.choice.effort,
    cwd: agent.workspace(call.caller.env).cwd,
    session_id: record.session,
    port: record.port,
    pid: connection.conversation?.pid,
    queued: Math.max(queue.all.length - 1, 0) || undefined,
    locks: call.fleet.locks.list().filter(({ holder, waiting }) => holder === name || waiting.includes(name)),
    tasks: record.tasks,
    pr: call.fleet.store.pullRequests.shown(record.key),
    ...turnView(turn, roomFor(call)),
    ...(rejection && !turn?.result.review && { review: briefReview(rejection, roomFor(call)) }),
    fallback: turn?.result.fallback ?? agent.fallback,
    usage: toUsage(own),
    total_usage: Bun.deepEquals(own, spent) ? undefined : toUsage(spent),
    warnings: [...warnings, turn?.result.warning ?? []].flat(),
  });
}
