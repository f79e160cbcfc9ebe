import { join } from "node:path";
import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { isBusy } from "../agents/lifecycle.ts";
import { redactDiff, unappliable } from "../gate/secret-files.ts";
import { toPath } from "../git/byte-paths.ts";
import { isWithin } from "../paths.ts";
import { Refusal } from "../refusal.ts";
import type { Edit } from "../schemas/edits.ts";
import type { FollowInput, OutputInput } from "../schemas/inputs.ts";
import { limits, pastLimit } from "../schemas/limits.ts";
import type { Followed, Frame, Output, TurnSummary } from "../schemas/results.ts";
import { clip } from "../text.ts";
import { clipFields, compact, DIGEST, presentView, turnView, type ViewLimits, WHOLE } from "../views/agent.ts";
import { batchDiff } from "../views/batch-diff.ts";
import { batchResults } from "../views/batch-output.ts";
import { runJq } from "../views/jq.ts";
import { landedDiff, landedEdits } from "../views/landed-diff.ts";
import { markTold } from "../views/notices.ts";
import { NOT_SUMMARISED, summarise } from "../views/summary.ts";

/** Characters on a page for a model, and for a terminal or a page that follows. */
const PAGE = 20_000;
const WHOLE_PAGE = 4_000_000;
/** Characters of each reply among a batch's. */
const BATCH_REPLY = 400;

type OutputPage = Partial<Output>;

export async function output(call: Call, asked: OutputInput): Promise<Output> {
  const { agent_id, format, jq, files, since_seq = 0 } = asked;
  const isDiff = format === "diff" || format === "landed";
  if (files && !isDiff) throw new Refusal("invalid_input", "files: it narrows a diff. Add format: diff.", "files");
  const batch = format === "digest" || isDiff ? call.fleet.batches.get(agent_id) : undefined;
  const agents = batch ? call.fleet.expand([agent_id]) : [call.fleet.find(agent_id)];
  const agent =
    agents.find(({ run }) => run) ?? agents.find(({ record }) => isBusy(record.state)) ?? (agents[0] as Agent);
  const room = call.caller.whole ? WHOLE_PAGE : PAGE;
  const read = jq ? limits.jqInput.most : room;
  // A filter over a shortened reply or list would give a wrong answer.
  const detail = jq ? WHOLE : DIGEST;
  const patch = (): Promise<OutputPage> => diff(call, agents, asked, call.caller.whole ? Infinity : read);
  const formats = {
    digest: () =>
      batch
        ? batchResults(call, agents, since_seq, read, jq || call.caller.whole ? Infinity : BATCH_REPLY)
        : digest(call, agent, detail),
    summary: () => summary(call, agent, since_seq, read, detail),
    raw: () => frames(call, agent, since_seq, read, !call.caller.whole && !jq),
    diff: patch,
    landed: patch,
  };
  const head = { agent_id, state: agent.record.state };
  const page: OutputPage = compact(await formats[format]());
  if (!isDiff) markTold(call, [agent_id]);
  if (!jq) return { ...head, ...(format === "raw" ? { frames: [] } : {}), ...page };

  const input = format === "raw" ? (page.frames ?? []) : (page.results ?? { ...head, ...page });
  const results: unknown[] = JSON.parse(await runJq(jq, input, call.gone));
  const result = results.length === 1 ? results[0] : results;
  const shown = typeof result === "string" ? result : JSON.stringify(result);
  const fits = call.caller.whole || shown.length <= room;
  const limit = page.frames?.length === limits.jqFrames.most ? "jqFrames" : "jqInput";
  const note = page.next_seq ? `The filter saw only part: the rest is ${pastLimit(limit)}.` : "";
  const rest = "narrow the filter, or slice its result as in .[0:10000]";
  return { ...head, result: fits ? result : clip(shown, room, rest), ...compact({ next_seq: page.next_seq, note }) };
}

function digest({ fleet }: Call, agent: Agent, detail: ViewLimits): OutputPage {
  const turn = fleet.shownTurn(agent);
  const warnings = turn?.result.warning ? [turn.result.warning] : [];
  return { ...presentView(fleet, agent), ...turnView(turn, detail), tasks: agent.record.tasks, warnings };
}

async function summary(
  { fleet }: Call,
  { record }: Agent,
  since: number,
  room: number,
  detail: ViewLimits,
): Promise<OutputPage> {
  const turns: TurnSummary[] = [];
  let size = 0;
  for await (const { frame } of fleet.store.frames.after(record.key, since, NOT_SUMMARISED)) {
    if (size > room) return { turns, next_seq: frame.seq - 1 };
    size += summarise(turns, frame, detail);
  }
  return { turns, tasks: record.tasks };
}

/** A page holds at least one frame. With `shorten`, one that is too long for the page gives its head and tail. */
async function frames(
  { fleet }: Call,
  { record }: Agent,
  since: number,
  room: number,
  shorten: boolean,
): Promise<OutputPage & { frames: Frame[] }> {
  const page: Frame[] = [];
  let used = 0;
  for await (const { frame, size } of fleet.store.frames.after(record.key, since)) {
    used += size;
    // jq needs far more memory for many small frames than for their text.
    if ((used > room && page.length) || page.length === limits.jqFrames.most)
      return { frames: page, next_seq: frame.seq - 1 };
    const rest = (filter: string): string =>
      `slice it with since_seq=${frame.seq - 1} jq='.[0]${filter} | .[0:${room}]'`;
    page.push(shorten && size > room ? clipFields(frame, room / 2, rest) : frame);
  }
  return { frames: page };
}

async function diff(
  call: Call,
  agents: Agent[],
  { agent_id, format, files, since_seq = 0 }: OutputInput,
  room: number,
): Promise<OutputPage> {
  const { fleet, caller } = call;
  const first = agents[0] as Agent;
  const wanted = files?.map((file) => toPath(join("/", file)));
  const isWanted = ({ path }: Edit): boolean => wanted?.some((folder) => isWithin(`/${path}`, folder)) ?? true;
  const records = agents.map(({ record }) => record);
  const read = async (): Promise<{ patch: string; notes?: string[] }> => {
    if (format === "landed") return { patch: await landedDiff(call, records, isWanted) };
    if (fleet.batches.get(agent_id)) return batchDiff(call, agents, isWanted);
    return { patch: await first.workspace(caller.env).diff(async (edits) => edits.filter(isWanted)) };
  };
  const { patch, notes = [] } = await read();
  if (format === "diff" && records.some(({ key }) => landedEdits(fleet.store, key).some(isWanted)))
    notes.push("Work that is merged into your files is left out. The format landed shows it.");
  if (!patch) return { note: [files ? "No changes in those files." : "No changes.", ...notes].join(" ") };
  const shown = await redactDiff(patch, first.record.spec.place.project.root, caller.env);
  const redacted = shown !== patch || undefined;
  const page = pageOfDiff(redacted ? unappliable(patch, shown) : patch, since_seq, room);
  const why =
    "A secret was redacted from the lines marked !, so this patch does not apply. merge brings the real files.";
  return { ...page, redacted, note: [redacted && why, ...notes, page.note].filter(Boolean).join(" ") };
}

/** A diff is paged by characters, at line ends. */
function pageOfDiff(patch: string, since: number, room: number): OutputPage {
  if (since > patch.length)
    throw new Refusal(
      "invalid_input",
      "since_seq is past the end of the diff. Leave it out to start again.",
      "since_seq",
    );
  if (patch.length - since <= room) return { diff: patch.slice(since) };
  const lineEnd = patch.lastIndexOf("\n", since + room) + 1;
  const end = lineEnd > since ? lineEnd : since + room;
  return { diff: patch.slice(since, end), next_seq: end, note: `${patch.length - end} more characters.` };
}

/** The next frames, as soon as there are any. With none, the agent has nothing left to do. */
export async function follow(call: Call, { agent_id, since_seq }: FollowInput): Promise<Followed> {
  const { fleet, gone } = call;
  const { key } = fleet.find(agent_id).record;
  const resting = (): boolean => !isBusy(fleet.live.get(agent_id)?.record.state ?? "idle");
  await fleet.frames.until(() => resting() || fleet.store.frames.last(key).seq > since_seq, gone);
  const agent = fleet.find(agent_id);
  return { state: agent.record.state, frames: (await frames(call, agent, since_seq, WHOLE_PAGE, false)).frames };
}
