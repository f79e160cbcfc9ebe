import { join } from "node:path";
import { hold, shell, tool, write } from "../support/model/server.ts";
import { packageRoot } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";
import { launchChromium, startUi } from "./programs.ts";

/** Makes references/page.png from real omp agents and a scripted model. The pauses only give the timeline its shape. */

const files = {
  ".gitignore": "out/\n",
  Makefile: "build:\n\t@sleep 4; echo built 14 modules\ntest:\n\t@grep -q 400 src/dates/leap.py && echo 31 passed\n",
  "src/dates/leap.py": "def is_leap(year):\n    return year % 4 == 0\n",
};
const FIXED = "def is_leap(year):\n    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)\n";
const REPLY = `\`is_leap\` now follows the **century rule**:

- 1900 and 2100 are common years.
- 2000 is still a leap year.`;

await using world = await startWorld({ files, config: { max_running: 8 } });
await using ui = await startUi(world);
await using browser = await launchChromium();

// Scripts are found by the task's words, so that no script's tag is in the picture.
const scripts = new Map();
world.model.otherwise = ({ text }) => {
  const step = [...scripts].find(([task]) => text.includes(task))?.[1].shift() ?? "Done.";
  return typeof step === "function" ? step() : step;
};
function spawn(agent_id, task, steps, more) {
  scripts.set(task, steps);
  const exclusive = [{ pattern: "make build" }];
  return world.call("spawn", { agent_id, initial_prompt: task, exclusive, background: true, ...more });
}
const after = (seconds, reply) => () =>
  Bun.sleep(seconds * 1000).then(() => ({ tokens: { input: 2400, output: 310 }, ...reply }));
const build = shell("make build");

await spawn(
  "date-parser",
  "1900 is treated as a leap year. Fix it, and keep to src/dates.",
  [
    after(1, { text: "I will read the rule first.", ...shell("cat src/dates/leap.py") }),
    after(1, { text: "It only tests for a multiple of 4.", ...write("src/dates/leap.py", FIXED) }),
    shell("git push origin main"),
    after(1, build),
    after(1, { text: REPLY }),
  ],
  { own: ["src/dates/**"], verify: "make test", worktree: true },
);
const question = "The index takes a minute to build. May I lock the orders table for that long?";
await spawn("migrations", "Add an index on orders.customer_id.", [
  after(3, build),
  after(2, tool("ask", { question })),
]);
await spawn("flaky-tests", "Find out why test_checkout fails at times.", [
  after(8, shell("ls")),
  { status: 401, error: "The key has expired." },
]);
await spawn("search-index", "Rebuild the search index.", [after(9, build), hold()]);
await spawn("translate", "Translate the manual into {item}.", [], { each: ["French", "German", "Polish"] });
await world.call("wait", { agent_ids: ["date-parser"] });
await Bun.sleep(12_000);

const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, locale: "en-GB" });
await page.goto(`${ui.url}#date-parser`);
await page.getByText("file changed").waitFor();
await page.screenshot({ path: join(packageRoot, "references", "page.png") });
