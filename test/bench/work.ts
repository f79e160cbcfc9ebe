import { shell } from "../support/model/server.ts";
import { deleg8Command } from "../support/world.ts";
import { bare } from "./bare.ts";
import { job, pathOf, repository } from "./job.ts";
import { acpxIn, completed, mb, ms, peakMb, race, range, ratioRow, run, timed, times } from "./measure.ts";

/** Agents that do real work, with every default protection on. */

const between = () => Bun.sleep(50);
const backends = process.env.BACKENDS?.split(",") ?? Object.keys(bare);
const sizes = process.env.SIZES?.split(",").map(Number) ?? [500, 50_000];

export async function* work() {
  for (const size of sizes) {
    await using world = await repository(size, { backends });
    const files = `${size.toLocaleString("en")} files`;
    for (const backend of backends) {
      const alone = await bare[backend](world);
      // Each has a conversation of its own, so that all three grow alike.
      for (const agent_id of ["mcp", "cli"]) await world.call("spawn", { agent_id, backend });
      const doing = (part, send) => async () => {
        const { prompt, check } = job(world, backend, part);
        await send(prompt);
        check();
      };
      const rivals = {
        mcp: doing(0, async (message) => completed(await world.call("send", { agent_id: "mcp", message }))),
        cli: doing(1, (message) => run([...deleg8Command, "send", "cli", message], world)),
        base: doing(2, alone.turn),
      };
      const { mcp, cli, base } = await race(rivals, 5, { warmUp: 1, between }).finally(alone.end);
      await world.call("stop", { all: true });
      const result = `${times(mcp / base)}, ${times(cli / base)}`;
      yield [
        `The job on ${backend}, ${files}: MCP, CLI`,
        `${ms(mcp)}, ${ms(cli)}`,
        `bare: ${ms(base)}`,
        result,
        "1.25×",
        cli / base <= 1.25,
      ];
    }
    if (size === 50_000 && backends.includes("omp")) yield* oneEdit(world);
  }
}

async function* oneEdit(world) {
  await world.cli(["daemon", "stop"]);
  await world.call("spawn", { agent_id: "a", backend: "omp", initial_prompt: "Hello" });
  const alone = await bare.omp(world);
  await alone.turn("Hello");
  const prompt = (index) => world.model.script(shell(`sed -i '$a // more' ${pathOf(index)}`));
  const rivals = {
    ours: async () => completed(await world.call("send", { agent_id: "a", message: prompt(1) })),
    base: () => alone.turn(prompt(2)),
  };
  const first = await race(rivals, 1, { warmUp: 0, between });
  yield ratioRow("A turn with one `sed -i` there, omp", await race(rivals, 30, { between }), "bare", 1.5);
  yield ratioRow("The first such turn", first, "bare");
  await alone.end();
}

export async function* twenty() {
  await using world = await repository(500);
  const all = (start) =>
    Promise.all(
      range(20).map(async (part) => {
        const { prompt, check } = job(world, "omp", part);
        await start(`a${part}`, prompt);
        check();
      }),
    );
  const measure = async (work) => {
    const peak = peakMb(world.env.HOME);
    return { time: await timed(work), memory: peak() };
  };
  const acpx = await acpxIn(world);
  const session = (name, prompt) =>
    acpx("sessions", "new", "--name", name).then(() => acpx("prompt", "-s", name, prompt));
  const base = await measure(() => all(session));
  for (const part of range(20)) await acpx("sessions", "close", `a${part}`);
  const { call } = await world.connect();
  const ours = await measure(() =>
    all(async (agent_id, initial_prompt) => completed(await call("spawn", { agent_id, initial_prompt }))),
  );
  const [sooner, less] = [base.time / ours.time, base.memory / ours.memory];
  yield [
    "Twenty omp agents on the job, from cold",
    ms(ours.time),
    `acpx: ${ms(base.time)}`,
    `${times(sooner)} sooner`,
    "3×",
    sooner >= 3,
  ];
  yield [
    "Their memory at its peak",
    mb(ours.memory),
    `acpx: ${mb(base.memory)}`,
    `${times(less)} less`,
    "5×",
    less >= 5,
  ];
}
