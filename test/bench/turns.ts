import { statSync } from "node:fs";
import { join } from "node:path";
import { migration } from "../support/migration.ts";
import { hold } from "../support/model/server.ts";
import { deleg8Command, startWorld } from "../support/world.ts";
import { bare } from "./bare.ts";
import { acpxIn, completed, cpuMs, median, ms, over, race, range, run, statusDuring, times } from "./measure.ts";

/** A turn's aftermath, such as a backend saving its session, should not fall into its rival's time. */
const between = () => Bun.sleep(40);

export async function* warm() {
  for (const backend of Object.keys(bare)) {
    await using world = await startWorld({ backends: [backend] });
    world.model.recording = false;
    const alone = await bare[backend](world);
    await world.call("spawn", { agent_id: "a", backend });
    const send = async () => completed(await world.call("send", { agent_id: "a", message: "Go on" }));
    const { ours, base } = await race({ ours: send, base: () => alone.turn("Go on") }, 60, { warmUp: 15, between });
    await alone.end();
    const result = `${over(ours - base)}, ${times(ours / base)}`;
    yield [`Warm \`send\` over MCP, ${backend}`, ms(ours), `bare: ${ms(base)}`, result, "+4 ms", ours - base <= 4];
  }
}

export async function* cli() {
  await using world = await startWorld();
  const acpx = await acpxIn(world);
  await acpx("sessions", "new");
  await world.call("spawn", { agent_id: "a" });
  const rivals = { ours: () => run([...deleg8Command, "send", "a", "Go on"], world), base: () => acpx("Go on") };
  const { ours, base } = await race(rivals, 15, { between }).finally(() => acpx("sessions", "close"));
  yield [
    "Warm `send` from the CLI",
    ms(ours),
    `acpx: ${ms(base)}`,
    `${times(base / ours)} faster`,
    "10×",
    base / ours >= 10,
  ];
}

export async function* waiting() {
  await using world = await startWorld();
  await world.call("spawn", { agent_id: "a", initial_prompt: "Hello" });
  const delays = [];
  for (const _ of range(20)) {
    const silent = hold();
    await world.call("send", { agent_id: "a", message: world.model.script(silent), background: true });
    const returned = world.call("wait").then(Date.now);
    await silent.reached.then(between);
    silent.release();
    const at = await returned;
    const { frames } = await world.call("output", { agent_id: "a", format: "raw" });
    delays.push(at - frames.at(-1).at);
  }
  yield ["`wait` returns after a turn's end", ms(median(delays)), "", "", "10 ms", median(delays) <= 10];

  const { characters } = await migration();
  const tokens = Math.round(characters / 3);
  yield [
    "Results of the 40-package job",
    `${characters} characters`,
    "",
    `about ${tokens} tokens`,
    "6,000",
    tokens < 6000,
  ];
}

export async function* stream() {
  await using world = await startWorld();
  await world.call("spawn", {
    agent_id: "a",
    initial_prompt: world.model.script({ text: "warm ".repeat(2000), pieces: 2000 }),
  });
  const daemon = await world.daemonPid();
  const stored = () =>
    ["", "-wal"].reduce((sum, end) => sum + statSync(join(world.home.state, `store.sqlite${end}`)).size, 0);
  const reply = (pieces) =>
    world
      .call("send", { agent_id: "a", message: world.model.script({ text: "piece ".repeat(pieces), pieces }) })
      .then(completed);
  async function cost(pieces) {
    const [cpu, bytes] = [cpuMs(daemon), stored()];
    await reply(pieces);
    return { cpu: cpuMs(daemon) - cpu, kb: (stored() - bytes) / 1024 };
  }
  const [short, long] = [await cost(2000), await cost(20_000)];
  const show = ({ cpu, kb }) => `${ms(cpu)}, ${Math.round(kb)} KB`;
  const result = `${times(long.cpu / short.cpu)}, ${times(long.kb / short.kb)}`;
  const linear = long.cpu <= 12 * short.cpu && long.kb <= 12 * short.kb;
  yield [
    "Daemon's CPU and storage, reply in 20,000 pieces",
    show(long),
    `2,000: ${show(short)}`,
    result,
    "linear: 10×",
    linear,
  ];

  const statusRow = await statusDuring(world, "a", () => reply(20_000));
  yield statusRow;
}
