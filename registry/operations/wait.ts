import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import type { Fleet } from "../agents/fleet.ts";
import { isBusy } from "../agents/lifecycle.ts";
import type { WaitInput } from "../schemas/inputs.ts";
import type { AgentView, Waited } from "../schemas/results.ts";
import type { Notice, TurnRecord } from "../store/records.ts";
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
  const names = [...new Set(named ?? unreportedNames(call, earlier))].filter((name) => !spawning.includes(name));
  const batches = names.flatMap((name) => fleet.batches.get(name) ?? []);
  const batchNames = new Set(batches.map(({ name }) => name));
  const members = new Set(batches.flatMap(({ name }) => fleet.store.batches.memberNames(fleet.root, name)));
  const singles = names.filter((name) => !batchNames.has(name) && (named || !members.has(name)));
  const watched = new Map(singles.map((name) => [name, fleet.find(name, "agent_ids")]));
  /** A batch counts as one. */
  const awaited = [...batchNames, ...singles];
  const covered = members.union(new Set(names));
  const othersNotices = new Set(earlier.filter((notice) => !isFor(call, notice)).map(({ id }) => id));
  const isBusyNow = (name: string): boolean => fleet.busyIn(name).size > 0;
  const busy = (): Agent[] => [...new Set(awaited.flatMap((name) => [...fleet.busyIn(name)]))];

  // An agent may be removed, with its turns, while the others are still waited for.
  const finished = new Map<string, TurnRecord | undefined>();
  const rememberResults = (): void => {
    for (const name of singles) {
      if (isBusyNow(name)) finished.delete(name);
      const agent = !isBusyNow(name) && !finished.has(name) && fleet.lookUp(name);
      if (!agent) continue;
      watched.set(name, agent);
      finished.set(name, fleet.shownTurn(agent));
    }
  };

  const reached = (): Waited["reason"] | undefined => {
    rememberResults();
    if (!awaited.some(isBusyNow)) return "finished";
    const news = fleet.store.notices
      .of(fleet.root)
      .filter(({ id, agent }) => covered.has(agent) && !othersNotices.has(id));
    const early = EARLY.find((kind) => news.some((notice) => notice.kind === kind));
    if (early) return early;
    if (until === "any" && !awaited.every(isBusyNow)) return "finished";
    return awaited.some((name) => fleet.goesOn(name)) ? undefined : "held";
  };
  call.progress = () => {
    const left = busy();
    const first = left.find(({ run }) => run) ?? left[0];
    const all = members.union(watched).size;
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

/** What a `wait` with no names covers: the agents and batches that are busy, or whose end no result has shown. */
function unreportedNames(call: Call, notices: Notice[]): string[] {
  const { fleet } = call;
  const ended = notices.filter((notice) => isFor(call, notice)).map(({ agent }) => agent);
  return [
    ...ended.filter((name) => fleet.lookUp(name) || fleet.batches.get(name)),
    ...fleet.busy.map(({ record, queue }) => (queue.all[0]?.record.batched && record.spec.batch) || record.name),
  ];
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
