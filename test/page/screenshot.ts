import { join } from "node:path";
import { hold, shell, tool, write } from "../support/model/server.ts";
import { eventually, packageRoot } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";
import { launchBrowser, startUi } from "./browser.ts";

/** Makes references/page.png from real omp agents and a scripted model. The pauses only give the timeline its shape. */

const files = {
  ".gitignore": "out/\n",
  Makefile: "build:\n\t@sleep 4; echo built 14 modules\ntest:\n\t@grep -q 400 src/dates/leap.py && echo 31 passed\n",
  "src/dates/leap.py": "def is_leap(year):\n    return year % 4 == 0\n",
};
const FIXED = "def is_leap(year):\n    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)\n";

await using world = await startWorld({ files, config: { max_running: 8 } });
await using ui = await startUi(world);
await using browser = await launchBrowser();
const after = (seconds, reply) => () =>
  Bun.sleep(seconds * 1000).then(() => ({ tokens: { input: 2400, output: 310 }, ...reply }));
const spawn = (agent_id, task, steps, more) =>
  world.call("spawn", {
    agent_id,
    initial_prompt: `${task} ${world.model.script(...steps)}`,
    exclusive: [{ pattern: "make build" }],
    background: true,
    ...more,
  });
const build = shell("make build");
const done = (text) => after(1, { text });

await spawn(
  "date-parser",
  "1900 is treated as a leap year. Fix it, and keep to src/dates.",
  [
    after(1, tool("task_create", { label: "Apply the century rule" })),
    after(1, { text: "I will read the rule first.", ...shell("cat src/dates/leap.py") }),
    after(1, { text: "It only tests for a multiple of 4.", ...write("src/dates/leap.py", FIXED) }),
    shell("git stash && make test"),
    after(1, build),
    tool("task_update", { task_id: "1", status: "done" }),
    done("Years that divide by 100 are now leap years only if they also divide by 400."),
  ],
  { own: ["src/dates/**"], verify: "make test" },
);
await spawn("api-client", "Add retries.", [after(2, build), done("Added.")]);
await spawn("docs-review", "Review the manual.", [after(6, shell("ls")), done("Fine.")], { model: "scripted/spare" });
await spawn("migrations", "Add the index.", [after(3, build), after(4, shell("ls")), hold()]);
await spawn("flaky-tests", "Find the flake.", [after(8, shell("ls")), { status: 401, error: "The key has expired." }]);
await spawn("search-index", "Rebuild it.", [after(12, shell("make build; sleep 60"))]);
await spawn("export-csv", "Quote the fields.", [after(15, build)]);
await spawn("release-notes", "Write them.", ["Written."], { after: ["migrations", "export-csv"] });
await world.call("wait", { agent_ids: ["date-parser"] });
await eventually(async () => (await world.call("status", { agent_id: "export-csv" })).activity?.includes("lock"));
await Bun.sleep(4000);

const page = await browser.newPage({ viewport: { width: 1320, height: 600 } });
await page.goto(`${ui.url}#date-parser`);
await page.getByText("file changed").waitFor();
const picture = new Bun.Image(await page.screenshot()).png({ palette: true });
await Bun.write(join(packageRoot, "references", "page.png"), await picture.bytes());
