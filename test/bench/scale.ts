import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Store } from "../../registry/store/store.ts";
import { deleg8Command, startWorld } from "../support/world.ts";
import {
  completed,
  cpuMs,
  mb,
  ms,
  peakMb,
  race,
  range,
  ratioRow,
  residentMb,
  run,
  statusDuring,
  timed,
  times,
} from "./measure.ts";

const TURN_MS = 2000;
const AGENTS = 10_000;
const FRAMES_EACH = 100;
/** Long enough for the daemon to collect its garbage. */
const SETTLE_MS = 5000;

/** Stores copies of a real agent, its turn and its frames. */
function multiply({ home, project }, name) {
  const store = new Store(join(home.state, "store.sqlite"));
  const record = store.agents.byName(project, name);
  const turn = store.turns.byId(record.shown);
  store.atomically(() => {
    for (const index of range(AGENTS)) {
      const key = `key${index}`;
      const copy = { ...record, key, name: `agent-${index}`, since: record.since + index };
      store.agents.save(copy);
      store.agents.save({ ...copy, shown: store.turns.add({ ...turn, agent: key, call: key }).id });
      for (const _ of range(FRAMES_EACH))
        store.frames.append(key, 1, { type: "text", text: "A piece of a reply. ".repeat(5) });
    }
  });
  store.close();
}

export async function* batch() {
  await using world = await startWorld({ config: { max_running: 100 } });
  world.model.recording = false;
  world.model.otherwise = () => Bun.sleep(TURN_MS).then(() => "done");
  await world.call("spawn", { agent_id: "watched" });
  const each = range(1000).map((index) => `part${index}`);
  const input = { agent_id: "all", each, initial_prompt: "Work on {item}.", own: ["{item}/**"], background: true };
  const peak = peakMb(world.env.HOME);
  let accepted;
  const status = await statusDuring(world, "watched", async () => {
    accepted = await timed(() => world.call("spawn", input));
    completed((await world.call("wait", { agent_ids: ["all"], timeout_ms: 500_000 })).agents[0]);
  });
  const memory = peak();
  yield ["A batch of 1,000 omp agents, 100 at a time: accepted", ms(accepted), "", "", "500 ms", accepted < 500];
  yield ["Its peak memory, with omp's", mb(memory), "", "", "700 MB", memory < 700];
  yield status;
}

const items = (count) => range(count).map((index) => `part${index}`);
const spawnBatch = (world, agent_id, count, more) =>
  world.call("spawn", { agent_id, each: items(count), initial_prompt: "Work on {item}.", background: true, ...more });

/** All that the daemon writes for two batches of 100, in MB. */
async function writtenFor(after) {
  await using world = await startWorld({ config: { max_running: 4 } });
  world.model.recording = false;
  const spawned = Promise.withResolvers();
  world.model.otherwise = () => spawned.promise.then(() => "A line of a report. ".repeat(50));
  await spawnBatch(world, "first", 100);
  await spawnBatch(world, "second", 100, { after });
  spawned.resolve();
  for (const name of ["first", "second"]) completed((await world.call("wait", { agent_ids: [name] })).agents[0]);
  return Number(/wchar: (\d+)/.exec(readFileSync(`/proc/${await world.daemonPid()}/io`, "utf8"))[1]) / 1e6;
}

/** The daemon's CPU time for a turn in a batch of this size, while a call and another agent wait for the batch. */
async function turnCpu(count) {
  await using world = await startWorld({ config: { max_running: 4 } });
  world.model.recording = false;
  const [spawned, warm, done] = range(3).map(() => Promise.withResolvers());
  let turns = 0;
  world.model.otherwise = async () => {
    await spawned.promise;
    if (++turns === 40) warm.resolve();
    if (turns === 190) done.resolve();
    return "done";
  };
  await spawnBatch(world, "all", count);
  await world.call("spawn", { agent_id: "sum", initial_prompt: "Sum up.", after: ["all"], background: true });
  const pid = await world.daemonPid();
  world.call("wait", { agent_ids: ["all"] }).catch(() => {});
  spawned.resolve();
  await warm.promise;
  const before = cpuMs(pid);
  await done.promise;
  return (cpuMs(pid) - before) / 150;
}

export async function* queue() {
  const [without, withAfter] = [await writtenFor(undefined), await writtenFor(["first"])];
  const bytes = withAfter / without;
  const noAfter = `no \`after\`: ${mb(without)}`;
  yield ["Written for a batch of 100 after another", mb(withAfter), noAfter, times(bytes), "2×", bytes <= 2];
  const [small, large] = [await turnCpu(200), await turnCpu(10_000)];
  const cpu = large / small;
  yield ["The daemon's CPU for a turn, of 10,000", ms(large), `of 200: ${ms(small)}`, times(cpu), "1.2×", cpu <= 1.2];
}

export async function* stored() {
  await using full = await startWorld({ backends: ["codex"] });
  await using empty = await startWorld({ backends: ["codex"] });
  await full.call("spawn", { agent_id: "a", initial_prompt: "Hello" });
  const stop = () => Promise.all([full, empty].map((world) => world.cli(["daemon", "stop"])));
  await stop();
  multiply(full, "a");

  const start = (world) => () => run([...deleg8Command, "daemon", "start"], world);
  const starts = await race({ ours: start(full), base: start(empty) }, 7, { between: stop });
  yield ratioRow("Daemon start, 10,000 agents and a million frames", starts, "empty", 1.1);
  const calls = {
    list: () => full.call("list"),
    status: (round) => full.call("status", { agent_id: `agent-${round * 97}` }),
  };
  const { list, status } = await race(calls, 40);
  yield ["`list` and `status` there", `${ms(list)}, ${ms(status)}`, "", "", "10 ms", Math.max(list, status) < 10];
}

export async function* endurance() {
  await using world = await startWorld();
  world.model.recording = false;
  const daemon = await world.call("list").then(world.daemonPid);
  /** A conversation that grew for ever would slow the backend, so each agent takes 50 turns. */
  async function lane(agent_id) {
    await world.call("spawn", { agent_id });
    for (const _ of range(50)) completed(await world.call("send", { agent_id, message: "Go on" }));
    await world.call("stop", { agent_id });
  }
  async function memoryAfter(turns) {
    for (const _ of range(turns / 250)) await Promise.all([..."abcde"].map(lane));
    await Bun.sleep(SETTLE_MS);
    return residentMb(daemon);
  }
  const [early, late] = [await memoryAfter(1000), await memoryAfter(3000)];
  yield [
    "Daemon's memory after 4,000 turns",
    mb(late),
    `after 1,000: ${mb(early)}`,
    times(late / early),
    "1.2×",
    late / early <= 1.2,
  ];
}
