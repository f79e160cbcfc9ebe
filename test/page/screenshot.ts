import { join } from "node:path";
import { answer, isReviewer } from "../pipeline/cast.ts";
import { hold, shell, tool, write } from "../support/model/server.ts";
import { packageRoot } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";
import { launchChromium, startUi } from "./programs.ts";

/** Makes references/page.png from real omp agents and a scripted model. The pauses only give the timeline its shape. */

const TESTS = `from src.dates.leap import is_leap

def test_ordinary_years():
    assert is_leap(2024) and not is_leap(2023)

def test_julian_years():
    assert is_leap(1500)
`;
const files = {
  ".gitignore": "out/\n",
  Makefile: "build:\n\t@sleep 4; echo built 14 modules\ntest:\n\t@grep -q 100 src/dates/leap.py && echo 31 passed\n",
  "src/dates/leap.py": "def is_leap(year):\n    return year % 4 == 0\n",
  "tests/test_leap.py": `import pytest\n${TESTS}`,
};
const rule = (rest) => write("src/dates/leap.py", `def is_leap(year):\n    return year % 4 == 0 and ${rest}\n`);
const SKIPPED = `import pytest\n${TESTS.replace("def test_julian", "@pytest.mark.skip\ndef test_julian")}`;
const at = (severity, reason) => ({ severity, file: "src/dates/leap.py", lines: [2], reason });
const verdicts = [
  answer("request_changes", at("P1", "2000 is a leap year, and this says it is not.")),
  answer("approve", at("P3", "`calendar.isleap` does the same.")),
];

await using world = await startWorld({ files, config: { max_running: 8 } });
await using ui = await startUi(world);
await using browser = await launchChromium();

// Scripts are found by the task's words, so that no script's tag is in the picture.
const scripts = new Map();
world.model.otherwise = (request) => {
  if (isReviewer(request)) return verdicts.shift();
  const step = [...scripts].find(([task]) => request.text.includes(task))?.[1].shift() ?? "Done.";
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
  "1900 is treated as a leap year. Fix it.",
  [
    after(1, rule("year % 100 != 0")),
    after(1, write("tests/test_leap.py", SKIPPED)),
    after(1, build),
    "Fixed.",
    "That test expects the Julian calendar.",
    after(1, rule("(year % 100 != 0 or year % 400 == 0)")),
    "2000 is a leap year again.",
  ],
  { verify: "make test", review: ["omp"], worktree: true },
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

const page = await browser.newPage({ viewport: { width: 1280, height: 860 }, locale: "en-GB" });
await page.goto(`${ui.url}#date-parser`);
await page.getByRole("tab", { name: "Diff" }).click();
await page.locator(".lines .finding").first().waitFor();
await page.screenshot({ path: join(packageRoot, "references", "page.png") });
