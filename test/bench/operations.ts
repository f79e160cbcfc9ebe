import { shell } from "../support/model/server.ts";
import { deleg8Command, startWorld } from "../support/world.ts";
import { completed, median, ms, range, run, timed, times } from "./measure.ts";

const USUAL = { files: 2000, changed: 20, ignoredMb: 10, agents: 10 };
const ROUNDS = 3;

/** The times of each operation, through MCP and the command line, with everything `factor` times its usual size. */
async function timesAt(factor) {
  const [files, changed, ignoredMb, agents] = Object.values(USUAL).map((size) => size * factor);
  const pathOf = (index) => `src/d${Math.floor(index / changed)}/f${index}.ts`;
  await using world = await startWorld({
    files: {
      ".gitignore": "data/\n",
      ...Object.fromEntries(range(files).map((index) => [pathOf(index), `export const n = ${index};\n`])),
    },
  });
  const byUser = (command) => run(["sh", "-c", command], world);
  const append = (folder) => `for file in src/d${folder}/*; do echo // more >> $file; done`;
  const turn = (agent_id, command) =>
    world.call("send", { agent_id, message: world.model.script(shell(command)) }).then(completed);
  await byUser(`mkdir data; head -c ${ignoredMb}M /dev/urandom > data/large; cp src/d0/* data`);
  await world.call("spawn", { agent_id: "here" });
  await world.call("spawn", { agent_id: "apart", worktree: true });
  await world.call("spawn", { agent_id: "tested", worktree: true, verify: "true" });
  completed(await world.call("spawn", { agent_id: "rest", initial_prompt: "{item}", each: range(agents).map(String) }));

  const ways = {
    MCP: (tool, input) => world.call(tool, input),
    CLI(tool, { agent_id = [], message = [], ...input }) {
      const flags = Object.entries(input).flatMap(([name, value]) => [`--${name}`, value === true ? [] : value]);
      return run([...deleg8Command, tool, agent_id, message, ...flags].flat(), world);
    },
  };
  const taken = new Map();
  for (const _ of range(ROUNDS)) {
    for (const [way, call] of Object.entries(ways)) {
      async function time(work, ...args) {
        const all = taken.getOrInsert(work, { MCP: [], CLI: [] });
        all[way].push(await timed(() => call(...args)));
      }
      await turn("here", "rm -r data");
      await time(`\`undo\` of ${USUAL.ignoredMb} MB of deleted, ignored files`, "undo", { agent_id: "here" });
      await turn("apart", append(1));
      const change = `${USUAL.changed} files among ${USUAL.files.toLocaleString("en")}`;
      await time(`A worktree's diff, ${change}`, "output", { agent_id: "apart", format: "diff" });
      await time("Its `merge`", "merge", { agent_id: "apart" });
      await turn("tested", append(2));
      await time("The same, checked by `verify`", "merge", { agent_id: "tested" });
      await time("A `send` that syncs as many", "send", { agent_id: "apart", message: "Hello", sync: true });
      // The report is for a terminal, so MCP does not have it.
      if (way === "CLI") await time(`The report on ${USUAL.agents} agents`, "report", {});
    }
  }
  return taken;
}

export async function* operations() {
  const [usual, large] = [await timesAt(1), await timesAt(10)];
  for (const work of usual.keys()) {
    const ways = ["MCP", "CLI"].filter((way) => usual.get(work)[way].length > 0);
    const [small, big] = [usual, large].map((taken) => ways.map((way) => median(taken.get(work)[way])));
    const growth = big[0] / small[0];
    const sizes = [small.map(ms).join(", "), `at ten times the size: ${big.map(ms).join(", ")}`];
    yield [`${work}: ${ways.join(", ")}`, ...sizes, times(growth), "10×", growth <= 10];
  }
}
