import { shell } from "../support/model/server.ts";
import { deleg8Command, startWorld } from "../support/world.ts";
import { completed, median, ms, range, run, timed } from "./measure.ts";

/** Every other operation, on an agent that wrote 2 files and said a line, and on one that wrote 2,000 and said 2 MB. */

const SIZES = { small: { files: 2, words: 5 }, large: { files: 2000, words: 400_000 } };
const READS = {
  status: {},
  wait: {},
  output: {},
  "output summary": { format: "summary" },
  "output raw": { format: "raw" },
  "output diff": { format: "diff" },
  "output jq": { format: "raw", jq: "length" },
};

export async function* operations() {
  await using world = await startWorld({ backends: ["codex"] });
  const ways = {
    MCP: (tool, { agent_id, ...input }) =>
      world.call(tool, tool === "wait" ? { agent_ids: [agent_id] } : { agent_id, ...input }),
    CLI: (tool, { agent_id, ...input }) =>
      run(
        [...deleg8Command, tool, agent_id, ...Object.entries(input).flatMap(([name, value]) => [`--${name}`, value])],
        world,
      ),
  };
  const taken = new Map();
  const note = async (work, column, call) =>
    taken
      .getOrInsert(work, new Map())
      .getOrInsert(column, [])
      .push(await timed(call));

  for (const [size, { files, words }] of Object.entries(SIZES)) {
    for (const [way, call] of Object.entries(ways)) {
      for (const round of range(3)) {
        const agent_id = `${size}-${way}-${round}`;
        const make = (folder) => shell(`mkdir ${folder} && for n in $(seq ${files}); do seq 20 > ${folder}/$n; done`);
        const initial_prompt = world.model.script(make(`${agent_id}-undone`));
        completed(await world.call("spawn", { agent_id, worktree: true, initial_prompt }));
        const time = (work, input = {}) =>
          note(work, `${size} ${way}`, () => call(work.split(" ")[0], { agent_id, ...input }));
        await time("undo");
        completed(
          await world.call("send", { agent_id, message: world.model.script(make(agent_id), "word ".repeat(words)) }),
        );
        for (const [work, input] of Object.entries(READS)) await time(work, input);
        await time("merge");
        await time("stop");
        world.git("clean", "-fdq");
      }
    }
  }
  for (const [work, columns] of taken) {
    const of = (size) =>
      Object.keys(ways)
        .map((way) => ms(median(columns.get(`${size} ${way}`))))
        .join(", ");
    yield [`\`${work}\`: MCP, CLI`, of("small"), `large: ${of("large")}`, "", ""];
  }
}
