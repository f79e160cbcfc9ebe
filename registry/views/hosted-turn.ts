import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { joined } from "../changes/versions.ts";
import { type Following, type HostedUpdate, type Order, type Update, update } from "../machines/protocol.ts";
import type { JournalEntry } from "../schemas/edits.ts";
import type { TurnRecord } from "../store/records.ts";
import { filesIn } from "../worktrees/apply.ts";

// What another machine is told of a turn that runs here for it.

const PAGE = 1_000_000;
/** The frames hold the whole reply, so sending it with each update would only repeat them. */
const RUNNING_TEXT = 2000;

/** An update without frames. Its schema picks the fields of the records that go. */
export function stateOf({ record, run, waitReason }: Agent, { phase, result }: TurnRecord): Update {
  return update.parse({
    frames: [],
    delivered: phase !== "queued" || !run,
    activity: run?.transcript.activity.text ?? `waiting for ${waitReason?.why ?? "its turn"}`,
    stalled: run?.clock.stalled ?? waitReason?.long ?? false,
    agent: record,
    spec: record.spec,
    result: { ...result, text: result.outcome ? result.text : result.text.slice(-RUNNING_TEXT) },
    ending: result.outcome && result,
  });
}

/** With a page of the frames after `since`. The turn's end is told only with the last page. */
export async function updateOf(
  call: Call,
  agent: Agent,
  turn: TurnRecord,
  { key, since, fetched }: Following,
): Promise<HostedUpdate> {
  const state = stateOf(agent, turn);
  let size = 0;
  for await (const next of call.fleet.store.frames.after(key, since)) {
    if (size > PAGE) return { ...state, ending: undefined };
    size += next.size;
    state.frames.push({ ...next.frame });
  }
  if (!state.ending) return state;
  const began = state.frames.some(({ type }) => type === "prompt") || turn.ranMs > 0;
  return { ...state, delivered: began, ...(await writtenSince(call, agent, fetched)) };
}

/** The paths that the agent has written since the last fetch. That takes in what its programs wrote between turns. */
export async function writtenSince(
  call: Call,
  agent: Agent,
  fetched: Order["fetched"],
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
