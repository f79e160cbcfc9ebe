import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import type { Fleet } from "../agents/fleet.ts";
import { isBusy } from "../agents/lifecycle.ts";
import type { WaitInput } from "../schemas/inputs.ts";
import type { AgentView, Waited } from "../schemas/results.ts";
import type { TurnRecord } from "../store/records.ts";
import { add, NOTHING, toUsage } from "../turns/usage.ts";
import { compact, presentView, progressLine, roomFor, turnView, type ViewLimits } from "../views/agent.ts";
import { batchView } from "../views/batch.ts";
import { isFor, markTold } from "../views/notices.ts";
import { unlessAborted } from "../waiting.ts";

/** The agents of one result share this many characters of replies, and this many file names. */
const SHARED: ViewLimits = { text: 12_000, items: 120 };
/** With more agents than this, each one's usage gives way to the total. */
const FEW = 8;
const EARLY = ["blocked", "message", "failed", "stalled", "held"] as const;

export async function wait(call: Call, { agent_ids, until, timeout_ms }: WaitInput): Promise<Waited> {
  const { fleet } = call;
  const signal = timeout_ms === undefined ? call.gone : AbortSignal.any([call.gone, AbortSignal.timeout(timeout_ms)]);
  const named = agent_ids?.length ? agent_ids : undefined;
  const spawning = await stillSpawning(fleet, named ?? [...fleet.spawning.keys()], signal);
  const earlier = fleet.store.notices.unreported(fleet.root);
  const busyNow = fleet.busy.map(
    ({ record, queue }) => (queue.all[0]?.record.batched && record.spec.batch) || record.name,
  );
  // An agent that finished just before the call, and has not been reported, would otherwise be missed.
  const untold = earlier
    .filter((notice) => isFor(call, notice) && (fleet.lookUp(notice.agent) || fleet.batches.get(notice.agent)))
    .map(({ agent }) => agent);
  const names = [...new Set(named ?? [...untold, ...busyNow])].filter((name) => !spawning.includes(name));
  const batches = names.flatMap((name) => fleet.batches.get(name) ?? []);
  const batchNames = new Set(batches.map(({ name }) => name));
  const members = batches.flatMap(({ name }) => fleet.store.batches.members(fleet.root, name).map(({ name }) => name));
  const covered = new Set([...names, ...members]);
  const watched = new Map(
    names
      .filter((name) => !batchNames.has(name) && (named || !members.includes(name)))
      .map((name) => [name, fleet.find(name, "agent_ids")]),
  );
  const total = watched.size + batches.length;
  const othersNotices = new Set(earlier.filter((notice) => !isFor(call, notice)).map(({ id }) => id));
  const busy = (): Agent[] =>
    fleet.busy.filter(({ record }) => watched.has(record.name) || batchNames.has(record.spec.batch ?? ""));
  /** A batch counts as one. */
  const unfinished = (left: Agent[]): number =>
    left.filter(({ record }) => watched.has(record.name)).length +
    batches.filter(({ name }) => left.some(({ record }) => record.spec.batch === name)).length;

  // An agent may be removed, with its turns, while the others are still waited for.
  const finished = new Map<string, TurnRecord | undefined>();
  const remember = (left: Agent[]): void => {
    const names = new Set(left.map(({ record }) => record.name).filter((name) => watched.has(name)));
    for (const name of names) finished.delete(name);
    for (const name of watched.keys()) {
      const agent = !names.has(name) && !finished.has(name) && fleet.lookUp(name);
      if (!agent) continue;
      watched.set(name, agent);
      finished.set(name, fleet.shownTurn(agent));
    }
  };

  const reached = (): Waited["reason"] | undefined => {
    const left = busy();
    remember(left);
    if (left.length === 0) return "finished";
    const news = fleet.store.notices
      .of(fleet.root)
      .filter(({ id, agent }) => covered.has(agent) && !othersNotices.has(id));
    const early = EARLY.find((kind) => news.some((notice) => notice.kind === kind));
    if (early) return early;
    if (until === "any" && unfinished(left) < total) return "finished";
    return left.every(({ held }) => held) ? "held" : undefined;
  };
  call.progress = () => {
    const left = busy();
    const first = left.find(({ run }) => run) ?? left[0];
    const all = watched.size + members.length;
    return `${all - left.length} of ${all} finished${first ? `; ${progressLine(fleet, first)}` : ""}`;
  };
  const reason = await fleet.changes.until(reached, signal);

  // One that was removed meanwhile is shown as it was last seen.
  const agents = [...watched].map(([name, seen]) => fleet.lookUp(name) ?? seen);
  const news = new Set(fleet.store.notices.of(fleet.root).map(({ agent }) => agent));
  const shown =
    agents.length <= FEW ? agents : agents.filter(({ record }) => !isBusy(record.state) || news.has(record.name));
  markTold(call, [...watched.keys()]);
  const present = batches.map((batch) => fleet.batches.get(batch.name) ?? batch);
  const spent = [...agents.map(({ record }) => record), ...present].reduce(
    (sum, each) => add(sum, each.spent),
    NOTHING,
  );
  const views = shown.map((agent) =>
    viewAmong(call, agent, fleet.shownTurn(agent) ?? finished.get(agent.record.name), shown.length),
  );
  return {
    agents: [
      ...present.map((batch) => batchView(call, batch)),
      ...views,
      ...spawning.map((agent_id): AgentView => ({ agent_id, state: "queued", waiting: "its spawn" })),
    ],
    reason: reason && spawning.length === 0 ? reason : "timeout",
    ...compact({ busy: busy().length + spawning.length || undefined, usage: toUsage(spent) }),
  };
}

/** Waits for the spawns of these agents, and gives those that are not through when `signal` fires. */
async function stillSpawning(fleet: Fleet, names: string[], signal: AbortSignal): Promise<string[]> {
  await unlessAborted(fleet.spawned(names), signal).catch(() => {});
  return signal.aborted ? [...new Set(names)].filter((name) => fleet.spawning.has(name)) : [];
}

function viewAmong(call: Call, agent: Agent, turn: TurnRecord | undefined, among: number): AgentView {
  const few = among <= FEW;
  const room = {
    text: Math.max(Math.floor(SHARED.text / (few ? among : among * 2)), 100),
    items: Math.ceil(SHARED.items / among),
  };
  return compact({
    ...presentView(call.fleet, agent),
    ...turnView(turn, roomFor(call, room)),
    outcome: turn?.result.outcome ?? agent.record.outcome,
    usage: few ? toUsage(turn?.result.spent) : undefined,
    warnings: few && turn?.result.warning ? [turn.result.warning] : undefined,
  });
}
