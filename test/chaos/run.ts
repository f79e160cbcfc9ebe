import { parseArgs } from "node:util";
import { chaos } from "./chaos.ts";
import { night } from "./night.ts";
import { pulls } from "./pulls.ts";
import { stages } from "./stages.ts";

// bun test/chaos/run.ts [--seed N] [--faults 500] [--backends codex,omp,gemini,opencode] [--like-mac]
// With --batch 100 --faults 100, one batch of that size runs unattended on the first backend, through that many kills.
// With --stages as well, its items are reviewed and some escalate. With --lands, they are checked and merged.
// With --pulls, each opens a pull request.
// A seed fixes every client's calls and the order of the faults. How they interleave is up to the machine.
const { values } = parseArgs({
  options: {
    seed: { type: "string", default: String(Math.floor(Math.random() * 1e6)) },
    faults: { type: "string", default: "500" },
    "like-mac": { type: "boolean", default: false },
    stages: { type: "boolean", default: false },
    lands: { type: "boolean", default: false },
    pulls: { type: "boolean", default: false },
    batch: { type: "string", default: "0" },
    backends: { type: "string", default: "codex,codex,codex,omp" },
  },
});
const { seed, faults, batch, backends, "like-mac": likeMac } = values;
if (![seed, faults, batch].every((value) => /^\d+$/.test(value)))
  throw new Error("--seed, --faults and --batch take whole numbers.");
console.log(`seed ${seed}`);

const { story, evidence } = Number(batch)
  ? await (values.stages ? stages : values.pulls ? pulls : night)({
      seed,
      size: Number(batch),
      kills: Number(faults),
      lands: values.lands,
      backend: backends.split(",")[0],
    })
  : await chaos({ seed, faults: Number(faults), backends: backends.split(","), likeMac });
const ended = Map.groupBy(story.messages, ({ outcome }) => outcome ?? "not accepted");
const outcomes = Object.fromEntries([...ended].map(([outcome, { length }]) => [outcome, length]));
console.log({ faults: story.faults, calls: story.calls, messages: outcomes, saves: story.saves });
console.log(
  `${story.faultCount} faults in ${Math.round(performance.now() / 1000)} s, ${story.problems.length} problems`,
);
if (evidence) {
  console.log(story.problems.join("\n"));
  console.log(`The calls, the daemon's log and its store are in ${evidence}`);
  console.log(`Replay: bun test/chaos/run.ts ${process.argv.slice(2).join(" ")} --seed ${seed}`);
}
process.exit(evidence ? 1 : 0);
