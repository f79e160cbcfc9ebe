import { expect, test } from "bun:test";
import { APPROVE, isReviewer, reject } from "../pipeline/cast.ts";
import { hold, shell, write } from "../support/model/server.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { row, sharedPage } from "./browser.ts";

const TEST = "one();\ntwo();\n";
const world = sharedWorld({ files: { "sum.test.js": TEST, "old.txt": "old\n" } });
const ui = sharedPage(world);
const { sees, misses, click } = ui;
const { spawn } = world;
const FAILURE = { status: 400, error: "The request is not valid." };

/** Has the model answer `Job ITEM` with that item's steps, and its reviewer with its verdicts. */
function answer(steps, verdicts = {}) {
  world.model.otherwise = (request) => {
    const [, item] = /Job (\w+)/.exec(request.text);
    const step = isReviewer(request) ? (verdicts[item]?.shift() ?? APPROVE) : (steps[item]?.shift() ?? "Done.");
    return typeof step === "function" ? step() : step;
  };
}

test("a batch is stopped, gets a larger budget, and is retried without the agent that the user stopped", async () => {
  const [costly, stopped] = [hold(), hold()];
  answer({ costly: [costly, hold(), hold()], stopped: [stopped] });
  await spawn("jobs", "Job {item}", { each: ["costly", "stopped"], budget: { tokens: 10_000 }, background: true });
  await Promise.all([costly.reached, stopped.reached]);
  await world.call("stop", { agent_id: "jobs-stopped", remove: false });
  const page = await ui.open({ hash: "#jobs-costly" });
  costly.release({ ...shell("true"), tokens: { input: 20_000, output: 10 } });
  await click("The batch's budget");
  await click("Retry");
  await sees(".said .bad", "The batch has used");
  await page.getByLabel("New budget in tokens").fill("900000");
  await click("Retry");
  await sees(row("jobs"), /1 running.*1 stopped/);
  await misses(".said .bad");
  await click("Stop");
  await sees("dialog", /Stop every agent of jobs\?.*1 agent: jobs-costly/);
  await ui.confirm();
  await sees(row("jobs"), "2 stopped");
  const { turns } = await world.call("output", { agent_id: "jobs-stopped", format: "summary" });
  expect(turns).toHaveLength(1);
});

test("a filter changes no fact of a batch and never moves the pane, and a conflict there has its Sync", async () => {
  const steps = ["a", "clash", "other"].map((item) => [item, [write(`${item}.txt`, "theirs\n")]]);
  answer({ ...Object.fromEntries(steps), broken: [FAILURE] });
  await spawn("port", "Job {item}", { each: ["a", "clash", "broken"], worktree: true });
  await spawn("later", "Job {item}", { each: ["other"], worktree: true });
  await Promise.all(["solo11", "solo1"].map((name) => spawn(name, "Job none")));
  world.write({ "clash.txt": "mine\n" });
  const page = await ui.open({ hash: "#port" });
  await click("1 failed", "#totals");
  await sees(row("port"), /batch of 3.*1 failed.*2 unmerged/);
  await click("Retry");
  await page.waitForFunction(() => document.querySelector("#filter").value === "");

  await click("3 unmerged", "#totals");
  await click("Merge");
  await ui.confirm();
  await sees(".said .bad", /Agents merged: 1.*port-clash.*clash\.txt.*Press Sync/s);
  await click("Sync");
  await sees("#composer .extra", "Sync");
  expect(await ui.texts("#name")).toEqual(["port-clash"]);

  await ui.choose("port");
  await world.call("undo", { agent_id: "port-clash" });
  await sees(row("port"), "3 completed");
  expect([await ui.texts("#name"), await page.inputValue("#filter")]).toEqual([["port"], "needs:unmerged"]);

  await page.locator("#filter").fill("solo11");
  await page.locator("#filter").fill("solo1");
  await sees("#name", /^solo1$/);
});

test("a batch's pane puts what needs a person first, leads to a doubt's line, and merges only what is trusted", async () => {
  const filler = "// filler\n".repeat(200);
  const reviewing = hold();
  answer(
    {
      cheat: [write("sum.test.js", `${filler}test.skip("sum");\n${TEST}`)],
      sloppy: [write("made.js", "first\n")],
      deleter: [shell("rm old.txt")],
      mended: [write("mended.js", "a\nb\n")],
    },
    { sloppy: Array(4).fill(reject("Overflows.")), deleter: [reviewing], mended: [reject("Too slow.")] },
  );
  const each = ["mended", "idle", "deleter", "sloppy", "cheat"];
  await spawn("fix", "Job {item}", { each, worktree: true, verify: "true", review: ["codex"], background: true });
  await reviewing.reached;
  const page = await ui.open({ hash: "#fix-deleter" });
  await sees("#stages .busy", "review");
  expect(await ui.texts(".actions button")).toEqual(["Stop", "Sync", "Remove"]);
  reviewing.release(APPROVE);
  await world.call("wait");
  await ui.choose("fix");
  await sees("#panel", /Doubted.*Rejected.*Overflows.*Unmerged.*Deleted old\.txt.*Changed nothing/s);
  expect(await ui.texts(".member > button")).toEqual(["fix-cheat", "fix-sloppy", "fix-deleter", "fix-idle"]);
  await page.getByText("1 with nothing to look at").click();
  await sees(".member", /fix-mended\+2 −0 in 1 file.*approved in round 2.*\$/);

  await click("Merge to branch");
  await sees("dialog", /2 agents: fix-mended, fix-deleter.*Left out.*fix-sloppy, fix-cheat/);
  await ui.confirm();
  await sees(".member", /fix-deleter.*on fix/);
  await click("Merge");
  await ui.confirm();
  await sees(".said .good", "Agents merged: 2.");
  const landed = world.git("diff", "--name-only", "HEAD", "fix").trim().split("\n");
  expect([landed, world.read("sum.test.js"), ...["mended.js", "made.js"].map(world.exists)]).toEqual([
    ["mended.js", "old.txt"],
    TEST,
    true,
    false,
  ]);

  await click("sum.test.js:201");
  await sees('.line[data-after="201"] + .finding', "skip a test");
  await page.waitForFunction(() => document.querySelector(".lines .finding").getBoundingClientRect().y < innerHeight);
  expect(await ui.texts("#stages li")).toEqual(["agent", "verify", "doubts: 1", "review: approved in round 1"]);
  await ui.choose("fix-sloppy");
  await page.getByText("round 1").click();
  await sees(".round .finding", "Overflows.");
  await sees('.line[data-after="1"] + .finding', "Overflows.");
  expect(await page.locator(".round").count()).toBe(3);
});
