import { connect } from "../../server/index.ts";
import { startGitea } from "../forge/gitea.ts";
import { launchChromium, startUi } from "../page/programs.ts";
import { APPROVE, isReviewer } from "../pipeline/cast.ts";
import { shell, write } from "../support/model/server.ts";
import { deleg8Command, startWorld } from "../support/world.ts";
import { completed, median, ms, range, run, timed, times } from "./measure.ts";

/** Each operation at its usual size and at ten times that, through MCP and the command line. */

const USUAL = { files: 2000, changed: 20, ignoredMb: 10, agents: 16, turns: 20 };
const ROUNDS = 3;
const CHANGE = `${USUAL.changed} files among ${USUAL.files.toLocaleString("en")}`;

const append = (folder) => `for file in src/d${folder}/*; do echo // more >> $file; done`;

// Each prepares a world, and gives a round of its work. In that, `time` measures one call.
const SCENES = {
  async undo({ world, size, byUser, turn }) {
    await byUser(`mkdir data; head -c ${size.ignoredMb}M /dev/urandom > data/large; cp src/d0/* data`);
    await world.call("spawn", { agent_id: "here" });
    return async (time) => {
      await turn("here", "rm -r data");
      await time(`\`undo\` of ${USUAL.ignoredMb} MB of deleted, ignored files`, "undo", { agent_id: "here" });
    };
  },

  async worktree({ world, byUser, turn }) {
    await world.call("spawn", { agent_id: "apart", worktree: true });
    return async (time) => {
      await turn("apart", append(1));
      await time(`A worktree's diff, ${CHANGE}`, "output", { agent_id: "apart", format: "diff" });
      await time("Its `merge`", "merge", { agent_id: "apart" });
      await byUser(append(2));
      await time("A `send` that syncs as many", "send", { agent_id: "apart", message: "Hello", sync: true });
    };
  },

  async trials({ world, byUser }) {
    await world.call("spawn", { agent_id: "tested", worktree: true, verify: "true" });
    return async (time) => {
      const message = world.model.script(shell(`${append(3)}; echo // more >> a.test.ts`));
      await time("A turn that changes them and a test, with its trial", "send", { agent_id: "tested", message });
      await byUser(append(4));
      await time("Its `merge`, with a trial", "merge", { agent_id: "tested" });
    };
  },

  async review({ world }) {
    await world.call("spawn", { agent_id: "reviewed", worktree: true, review: ["omp"] });
    return async (time) => {
      const steps = [shell(append(5))];
      world.model.otherwise = (request) => (isReviewer(request) ? APPROVE : (steps.shift() ?? "done"));
      await time("A turn that changes them, with its review", "send", { agent_id: "reviewed", message: "Go on" });
    };
  },

  handOver({ world, size, turn }) {
    return async (time, agent_id) => {
      await world.call("spawn", { agent_id });
      for (const index of range(size.turns)) await turn(agent_id, `seq ${index} 500`);
      await time(`A hand-over to Codex after ${USUAL.turns} turns`, "send", {
        agent_id,
        message: "Hi",
        model: "codex",
      });
    };
  },

  async pullRequest({ world, turn, resources }) {
    await resources.use(await startGitea()).host(world);
    return async (time, agent_id) => {
      await world.call("spawn", { agent_id, worktree: true });
      await turn(agent_id, append(6));
      await time(`A pull request on Gitea, ${CHANGE}`, "merge", { agent_id, pr: true });
      // Pull requests are opened a second apart.
      await Bun.sleep(1000);
    };
  },

  async batch({ world, size, resources }) {
    const [browser, ui] = [await launchChromium(), resources.use(await startUi(world))];
    resources.defer(() => browser.close());
    const client = await connect({ folder: world.project, env: world.env });
    world.model.otherwise = ({ prompt, results }) =>
      results.length ? "done" : write(/Add (\S+)/.exec(prompt)[1], "1");
    return async (time, agent_id, way) => {
      const each = range(size.agents).map((index) => `${agent_id}-${index}`);
      completed(
        await world.call("spawn", { agent_id, each, initial_prompt: "Add {item}", worktree: true, verify: "true" }),
      );
      if (way === "CLI") {
        await time(`The report on ${USUAL.agents} agents`, "report", {});
        const page = await browser.newPage();
        await time("The page, until it shows them", async () => {
          await page.goto(`${ui.url}#${agent_id}`);
          await page.getByText(`${size.agents} with nothing to look at`).waitFor();
        });
        await page.close();
        await time("Their diff, through the typed client", () => client.output({ agent_id, format: "diff" }));
      }
      await time(`The merge queue, with ${USUAL.agents} agents' checked work`, "merge", { agent_id });
      await world.call("stop", { agent_id });
    };
  },
};

/** By operation and way, the times with everything `factor` times its usual size. */
async function timesOf(scene, factor) {
  const size = Object.fromEntries(Object.entries(USUAL).map(([name, usual]) => [name, usual * factor]));
  // A batch grows by its agents alone.
  const files = range(scene === "batch" ? USUAL.changed : size.files).map((index) => [
    `src/d${Math.floor(index / size.changed)}/f${index}.ts`,
    `export const n = ${index};\n`,
  ]);
  await using resources = new AsyncDisposableStack();
  const world = resources.use(
    await startWorld({
      backends: ["omp", "codex"],
      config: { default_backend: "omp" },
      files: { ".gitignore": "data/\n", "a.test.ts": "", ...Object.fromEntries(files) },
    }),
  );
  world.model.recording = false;
  const byUser = (command) => run(["sh", "-c", command], world);
  const turn = (agent_id, command) =>
    world.call("send", { agent_id, message: world.model.script(shell(command)) }).then(completed);
  const round = await SCENES[scene]({ world, size, byUser, turn, resources });
  const ways = {
    MCP: (tool, input) => world.call(tool, input),
    CLI(tool, { agent_id = [], message = [], ...input }) {
      const flags = Object.entries(input).flatMap(([name, value]) => [`--${name}`, value === true ? [] : value]);
      return run([...deleg8Command, tool, agent_id, message, ...flags].flat(), world);
    },
  };
  const taken = new Map();
  for (const index of range(ROUNDS)) {
    for (const [way, call] of Object.entries(ways)) {
      async function time(work, tool, input) {
        const took = await timed(typeof tool === "function" ? tool : () => call(tool, input));
        taken.getOrInsert(work, new Map()).getOrInsert(way, []).push(took);
      }
      await round(time, `${way.toLowerCase()}${index}`, way);
    }
  }
  return taken;
}

export async function* operations() {
  for (const scene of process.env.SCENES?.split(",") ?? Object.keys(SCENES)) {
    const [usual, large] = [await timesOf(scene, 1), await timesOf(scene, 10)];
    for (const work of usual.keys()) {
      const [small, big] = [usual, large].map((taken) => [...taken.get(work).values()].map(median));
      const growth = big[0] / small[0];
      const sizes = [small.map(ms).join(", "), `at ten times the size: ${big.map(ms).join(", ")}`];
      yield [work, ...sizes, times(growth), "10×", growth <= 10];
    }
  }
}
