import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { joined } from "../changes/versions.ts";
import type { HostedUpdate, Order, Update } from "../machines/protocol.ts";
import { Refusal } from "../refusal.ts";
import type { JournalEntry } from "../schemas/edits.ts";
import type { TurnRecord } from "../store/records.ts";
import { filesIn } from "../worktrees/apply.ts";

/** News waits this long for more, unless the turn ends. */
const GATHER_MS = 50;
const PAGE = 1_000_000;
/** The frames hold the whole reply, so sending it with each update would only repeat them. */
const RUNNING_TEXT = 2000;

export interface Following extends Pick<Order, "key" | "id" | "since" | "fetched"> {
  /** The last update, without its frames. */
  shown?: Update;
}

function standing({ record, run, waitReason }: Agent, { phase, result }: TurnRecord): Update {
  const { session, model, heard, tasks, spent, spec } = record;
  const { outcome, error, text, question, data, resumed, fallback, messages, violations, checks, warning } = result;
  const shownText = outcome ? text : text.slice(-RUNNING_TEXT);
  return {
    frames: [],
    delivered: phase !== "queued" || !run,
    activity: run?.transcript.activity.text ?? `waiting for ${waitReason?.why ?? "its turn"}`,
    stalled: run?.clock.stalled ?? waitReason?.long ?? false,
    agent: { session, model, heard, tasks, spent },
    spec: { choice: spec.choice, fallback: spec.fallback },
    result: { text: shownText, question, data, resumed, fallback, messages, violations, checks, warning },
    ending: outcome && { outcome, error },
  };
}

/** The paths that the agent has written since the last fetch. That takes in what its programs wrote between turns. */
export async function written(
  call: Call,
  agent: Agent,
  { fetched }: Pick<Order, "fetched">,
): Promise<Partial<HostedUpdate>> {
  const { journal } = agent.workspace(call.caller.env);
  const last = call.fleet.store.frames.last(agent.record.key).turn;
  const digest = (entries: JournalEntry[]): string => Bun.hash(JSON.stringify(entries)).toString(36);
  const entries: JournalEntry[] = [];
  let newest = "";
  for (let turn = fetched?.turn ?? 0; turn <= last; turn++) {
    const own = await journal.entries(turn);
    newest = digest(own);
    if (turn !== fetched?.turn || newest !== fetched.digest) entries.push(...own);
  }
  // A late write may have put back what the first of these entries changed, after that was fetched.
  const edits = entries.some(({ turn }) => turn === fetched?.turn) ? entries : joined(entries);
  const paths = new Set(filesIn(edits).map(({ path }) => path));
  const lastOf = new Map(entries.map(({ path, author, tool }) => [path, { path, author, tool: !!tool }]));
  return {
    written: [...lastOf.values()].filter(({ path }) => paths.has(path)),
    fetched: { turn: last, digest: newest },
  };
}

/** How a hosted agent's turn stands, as soon as that differs from what was `shown`. */
export async function nextUpdate(call: Call, following: Following): Promise<HostedUpdate> {
  const { fleet, gone } = call;
  const { store } = fleet;
  const { key, id, since, shown } = following;
  const { name } = store.agents.byKey(key) ?? { name: "" };
  call.progress = () => "";
  const find = (): { agent: Agent; turn: TurnRecord } => {
    const agent = fleet.lookUp(name);
    const turn = agent?.queue.all.find(({ record }) => record.call === id)?.record ?? store.turns.byCall(id);
    if (!agent || !turn) throw new Refusal("removed", "The agent has been removed.");
    return { agent, turn };
  };
  await fleet.frames.until(() => {
    const { agent, turn } = find();
    return agent.held || store.frames.last(key).seq > since || !Bun.deepEquals(standing(agent, turn), shown);
  }, gone);
  await fleet.changes.until(() => find().turn.phase === "ended", AbortSignal.timeout(GATHER_MS));
  const { agent, turn } = find();
  const update = structuredClone(standing(agent, turn));
  // Only the other machine's caller could put that right, and the queue is there.
  if (agent.held && !update.ending) {
    agent.queue.drop({ outcome: "over_budget", error: agent.waitReason?.why });
    return nextUpdate(call, following);
  }
  let size = 0;
  for await (const next of store.frames.after(key, since)) {
    if (size > PAGE) return { ...update, ending: undefined };
    size += next.size;
    update.frames.push({ ...next.frame });
  }
  if (!update.ending) return update;
  const began = update.frames.some(({ type }) => type === "prompt") || turn.ranMs > 0;
  return { ...update, delivered: began, ...(await written(call, agent, following)) };
}
