import { expect, test } from "bun:test";
import { hold, shell, write } from "../support/model/server.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { row, sharedPage } from "./browser.ts";

const world = sharedWorld();
const ui = sharedPage(world);
const { sees, misses, click } = ui;
const { spawn } = world;
const FAILURE = { status: 400, error: "The request is not valid." };

/** Has the model answer `Job ITEM` with that item's steps. */
function answer(steps) {
  world.model.otherwise = ({ text }) => {
    const step = steps[/Job (\w+)/.exec(text)[1]]?.shift() ?? "Done.";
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
  await click("Retry 1");
  await sees(".said .bad", "The batch has used");
  await page.getByLabel("New budget in tokens").fill("900000");
  await click("Retry 1");
  await sees(row("jobs"), /1 running.*1 stopped/);
  await misses(".said .bad");
  await click("Stop");
  await sees("dialog", /Stop every agent of jobs\?.*Busy now: jobs-costly/);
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
  await click("Retry 1");
  await page.waitForFunction(() => document.querySelector("#filter").value === "");

  await click("3 unmerged", "#totals");
  await click("Merge 2");
  await ui.confirm();
  await sees(".said .good", "Merged 1 file");
  await sees(".said .bad", /clash\.txt.*Press Sync/s);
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
