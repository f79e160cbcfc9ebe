import { parseArgs } from "node:util";
import { chaos } from "./chaos.ts";

// bun test/chaos/run.ts [--seed N] [--faults 500] [--backends codex,omp,gemini,opencode]
// A seed fixes every client's calls and the order of the faults. How they interleave is up to the machine.
const { values } = parseArgs({
  options: {
    seed: { type: "string", default: String(Math.floor(Math.random() * 1e6)) },
    faults: { type: "string", default: "500" },
    backends: { type: "string", default: "codex,codex,codex,omp" },
  },
});
const { seed, faults, backends } = values;
if (!/^\d+$/.test(seed) || !/^\d+$/.test(faults)) throw new Error("--seed and --faults take whole numbers.");
console.log(`seed ${seed}`);

const { story, evidence } = await chaos({ seed, faults: Number(faults), backends: backends.split(",") });
const ended = Map.groupBy(story.messages, ({ outcome }) => outcome ?? "not accepted");
const outcomes = Object.fromEntries([...ended].map(([outcome, { length }]) => [outcome, length]));
console.log({ faults: story.faults, calls: story.calls, messages: outcomes });
console.log(
  `${story.faultCount} faults in ${Math.round(performance.now() / 1000)} s, ${story.problems.length} problems`,
);
if (evidence) {
  console.log(story.problems.join("\n"));
  console.log(`The calls, the daemon's log and its store are in ${evidence}`);
  console.log(`Replay: bun test/chaos/run.ts --seed ${seed} --faults ${faults} --backends ${backends}`);
}
process.exit(evidence ? 1 : 0);
