import { expect, test } from "bun:test";
import { hold, shell, tool, write } from "../support/model/server.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { row, sharedPage } from "./browser.ts";

const TEN_LINES = Array.from({ length: 10 }, (_, index) => `line ${index + 1}\n`).join("");
const world = sharedWorld({ files: { "sum.js": TEN_LINES } });
const ui = sharedPage(world);
const { sees, misses, click, press, choose } = ui;
const { script, spawn } = world;
const FAILURE = { status: 400, error: "The request is not valid." };

test("the page opens on what the report says needs the user, and each is dealt with there", async () => {
  await Promise.all([
    spawn("done", "Say hello"),
    spawn("apart", script(write("apart.txt", "new\n")), { worktree: true }),
    spawn("broken", `Fix the parser ${script(FAILURE, "Fixed.")}`),
    spawn("curious", script(tool("ask", { question: "Which **database**?" }))),
  ]);
  const page = await ui.open();
  await sees("#totals", /1 question1 failed1 unmerged/);
  const { agents } = JSON.parse((await world.cli(["report", "--json"])).stdout);
  expect(await ui.texts("#fleet .name")).toEqual(agents.map(({ agent_id }) => agent_id));
  expect(await page.title()).toStartWith("(3)");
  await sees(row("broken"), /failed.*\d:\d\d.*Fix the parser.*not valid/);

  await sees("#standing strong", "database");
  await press("m");
  await ui.type("Postgres");
  await press("Enter");
  await sees(row("curious"), "completed");
  expect(world.seen().prompt).toContain("Postgres");

  await click("1 failed", "#totals");
  await sees("#name", "broken");
  await click("Retry");
  await sees("#frames .reply", "Fixed.");

  await click("1 unmerged", "#totals");
  await click("Merge");
  await sees("dialog", /1 file will change.*apart\.txt/);
  await ui.confirm();
  await sees("#totals", "Nothing needs you");
  expect(world.read("apart.txt")).toBe("new\n");
});

test.each([
  ["git stash", shell("git stash"), () => world.git("stash", "list").includes("stash@{0}")],
  ["Fix the cart", shell('git commit -am "Fix the cart"'), () => world.git("log", "-1").includes("Fix the cart")],
  ["docs/what is new.md", write("docs/what is new.md", "News\n"), () => world.exists("docs/what is new.md")],
])("what was refused is allowed for one turn from its line in the transcript: %s", async (subject, step, isDone) => {
  world.write({ "notes.txt": subject });
  world.git("add", "notes.txt");
  const own = subject.endsWith(".md") ? ["src/**"] : undefined;
  await spawn("refused", script(step), { own, denylist: ["^git (stash|commit)"] });
  expect(isDone()).toBe(false);
  const page = await ui.open();
  await page.getByRole("button", { name: new RegExp(`^Allow .*${subject}`) }).click();
  await sees("#composer .extra", subject);
  await ui.type(script(step, "Did it."));
  await press("Enter");
  await sees("#frames", /allowed.*Did it\..*completed/s);
  expect([(await world.status("refused")).violations, isDone()]).toEqual([undefined, true]);
  await misses("#composer .extra");
});

test("a merge that conflicts points to Sync, after which the work goes to a branch", async () => {
  await spawn("apart", script(write("clash.txt", "theirs\n")), { worktree: true });
  await spawn("other", "Hello");
  world.write({ "clash.txt": "mine\n" });
  const page = await ui.open();
  await click("Merge");
  await ui.confirm();
  await sees(".said .bad", /clash\.txt.*Press Sync/s);
  await choose("other");
  await misses(".said .bad");

  await choose("apart");
  await click("Sync");
  await ui.type(script(shell("cat clash.txt"), write("clash.txt", "both\n"), write("more.txt", "x\n"), "Settled."));
  await press("Enter");
  await sees("#frames", /<<<<<<<.*Settled\..*completed/);
  await click("Merge");
  await ui.confirm();
  await sees(".said", "Merged 2 files");

  await spawn("shipper", script(write("shipped.txt", "x\n")), { worktree: true });
  await choose("shipper");
  await click("Merge to branch");
  await page.getByRole("textbox", { name: "Branch" }).fill("feature");
  await ui.confirm();
  await sees(".said", "Committed 1 file to feature");
  expect([world.git("show", "feature:shipped.txt").trim(), world.exists("shipped.txt")]).toEqual(["x", false]);
});

test("a batch is one row that opens, and its agents are tried again and merged together", async () => {
  world.model.otherwise = ({ prompt, results }) => {
    const [, item] = /Port (alpha|beta|gamma)/.exec(prompt);
    return item === "beta" ? FAILURE : results.length ? "Ported." : write(`${item}.txt`, "ported\n");
  };
  await spawn("port", "Port {item}", { each: ["alpha", "beta", "gamma"], worktree: true });
  const page = await ui.open();
  await sees(row("port"), /batch of 3.*1 failed.*2 unmerged/);
  expect(await ui.texts(".members .name")).toEqual([]);
  await page.locator(row("port")).click();
  await sees(".members li:has(.row)", /port-beta.*failed/);
  world.model.otherwise = "Ported.";
  await click("Retry");
  await sees(row("port"), "1 completed");
  await click("Merge");
  await sees("dialog", /2 agents: port-alpha, port-gamma.*2 files will change/);
  await ui.confirm();
  await sees(row("port"), "3 completed");
  expect([world.exists("alpha.txt"), world.exists("gamma.txt")]).toEqual([true, true]);
});

test.each([
  ["$", { usd: 0.01 }, "Send"],
  ["tokens", { tokens: 1000 }, "Retry"],
])("an agent that has used its budget in %s goes on with a new one", async (unit, budget, button) => {
  await spawn("spender", script({ ...shell("true"), tokens: { input: 20_000, output: 10 } }, "Finished."), { budget });
  const page = await ui.open();
  await sees(row("spender"), "over budget");
  await page.getByLabel(`New budget in ${unit}`).fill("500000");
  await page.locator("#message").fill("Go on");
  world.model.otherwise = "Finished.";
  await click(button);
  await sees("#frames .reply", "Finished.");
});

test("a review's findings sit at their lines in the diff, until the agent runs again", async () => {
  await spawn("author", script(write("sum.js", TEN_LINES.replace("line 5", "five"))));
  const findings = [
    { severity: "P1", file: "sum.js", lines: [5], reason: "Spelled `out`." },
    { severity: "P3", file: "", lines: [], reason: "No test." },
  ];
  await ui.open();
  await sees("#name", "author");
  await press("3");
  world.model.otherwise = JSON.stringify({ verdict: "request_changes", findings });
  expect(await world.cli(["review", "--agent", "author"])).toMatchObject({
    stdout: expect.stringContaining("Spelled"),
  });
  await sees('.line[data-after="5"] + .finding', /P1.*Spelled out/);
  await sees("#diff > .finding", "No test.");
  await world.send("author", script("Noted."));
  await sees(".verdict", "from before its last turn");
  await misses(".lines .finding");
});

test("a removed agent's branch stays on show, and can be selected", async () => {
  await spawn("gone", script(write("kept.txt", "x\n")), { worktree: true });
  const page = await ui.open();
  await click("Remove");
  await ui.confirm();
  await sees(".branch");
  await page.reload();
  await page.locator(".branch").click();
  const branch = await page.evaluate(() => getSelection().toString());
  expect(world.git("show", `${branch}:kept.txt`).trim()).toBe("x");
  await sees(row("gone"), branch);
});

test("looking and acting leave the notices for the orchestrator", async () => {
  await spawn("other", "Hello");
  const thinking = hold();
  await world.cli(["spawn", "unreported", script(thinking), "--background"]);
  await ui.open({ hash: "#unreported" });
  thinking.release("Finished unseen.");
  await sees("#frames", "completed");
  await press("3");
  await sees("#diff", "No changes");
  await choose("other");
  await click("Remove");
  await ui.confirm();
  await sees(".said", "Removed");
  await Promise.all([["watch"], ["statusline"], ["output", "unreported", "--follow"]].map((args) => world.cli(args)));
  expect((await world.call("list")).notices).toEqual([expect.stringContaining("unreported completed")]);
});
