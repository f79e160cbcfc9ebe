import { cpus, totalmem } from "node:os";
import { cheats } from "./cheats/run.ts";
import * as commands from "./commands.ts";
import * as fleets from "./fleets.ts";
import { remote, simulation } from "./machines.ts";
import * as night from "./night.ts";
import { operations } from "./operations.ts";
import { proxy } from "./proxy.ts";
import * as scale from "./scale.ts";
import * as spawns from "./spawns.ts";
import * as starts from "./starts.ts";
import * as turns from "./turns.ts";
import * as work from "./work.ts";
import { worktrees } from "./worktrees.ts";

// `bun run bench [PART...]` prints the table of the manual's performance page. It reads /proc, so it needs Linux.
const parts = {
  ...night,
  ...work,
  ...commands,
  ...turns,
  ...spawns,
  ...fleets,
  ...starts,
  worktrees,
  proxy,
  ...scale,
  operations,
  remote,
  cheats,
  simulation,
};
// The simulation takes minutes, so it runs only when it is named.
const wanted =
  process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts).filter((name) => name !== "simulation");

console.log(
  `Bun ${Bun.version}, ${cpus().length} cores (${cpus()[0].model}), ${Math.round(totalmem() / 2 ** 30)} GB\n`,
);
console.log("| Work | deleg8 | Beside it | Result | Target |\n|---|---|---|---|---|");
for (const name of wanted) {
  try {
    if (!parts[name]) throw new Error(`The parts are: ${Object.keys(parts).join(", ")}.`);
    for await (const [work, ours, base, result, target, met = true] of parts[name]()) {
      console.log(`| ${[work, ours, base, result, met ? target : `${target}: **missed**`].join(" | ")} |`);
    }
  } catch (error) {
    console.error(`${name} was not measured:`, error);
    process.exitCode = 1;
  }
}
process.exit();
