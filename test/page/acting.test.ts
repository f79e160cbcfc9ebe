import { expect, test } from "bun:test";
import { startBox } from "../machines/sshd.ts";
import { hold, write } from "../support/model/server.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { row, sharedPage } from "./browser.ts";

const world = sharedWorld();
const ui = sharedPage(world);
const { sees, misses, click, press, choose } = ui;
const { script, spawn } = world;
const background = true;

async function running(name) {
  const thinking = hold();
  await spawn(name, script(thinking), { background });
  await thinking.reached;
  return thinking;
}

test("a message, and the choice to interrupt, stay with their agent and turn", async () => {
  const [first] = await Promise.all([running("first"), running("second")]);
  const page = await ui.open({ hash: "#first" });
  await page.locator("#message").fill("For the first");
  await page.locator("select").selectOption("interrupt");
  await choose("second");
  expect([await page.inputValue("#message"), await page.inputValue("select")]).toEqual(["", "queue"]);

  await choose("first");
  expect([await page.inputValue("#message"), await page.inputValue("select")]).toEqual(["For the first", "interrupt"]);
  await world.send("first", script(hold()), { background });
  first.release();
  await page.waitForFunction(() => document.querySelector("select")?.value === "queue");
  await page.locator("#message").press("Enter");
  await sees(".queued", "For the first");
  expect(await world.status("first")).toMatchObject({ state: "running", queued: 1 });
});

test("when the agent is removed under a message, the rest of the keys are still typing", async () => {
  await Promise.all([spawn("doomed", "Hello"), spawn("bystander", "Hello")]);
  const page = await ui.open({ hash: "#doomed" });
  await page.locator("#message").click();
  await world.call("stop", { agent_id: "doomed" });
  await sees("#pane", "It has been removed");
  await page.keyboard.type("jx just text");
  await press("Enter");
  expect([await page.inputValue("#message"), await ui.texts("#name, dialog")]).toEqual(["jx just text", ["doomed"]]);
});

test("Stop ends the turn that its dialog names, and no other", async () => {
  const thinking = await running("busy");
  const next = hold();
  await world.send("busy", `Then this ${script(next)}`, { background });
  await ui.open();
  await click("Stop");
  await sees("dialog", /Stop turn 1 of busy\?.*1 queued message will run next.*Then this/);
  thinking.release();
  await next.reached;
  await ui.confirm();
  await sees(".said .bad", "Nothing was done");
  expect((await world.status("busy")).state).toBe("running");

  await world.send("busy", script(hold()), { background });
  await click("Stop");
  await ui.confirm();
  await sees(".said", "Turn 2 was stopped. The next message goes ahead.");
  await sees("#frames", "Turn 3");
});

test("a queued message is shown, can be withdrawn, and is named before a removal drops it", async () => {
  await running("busy");
  for (const text of ["Second thought", "Third thought"]) await world.send("busy", text, { background });
  const page = await ui.open();
  await sees(row("busy"), "2 more queued");
  await page.locator(".queued", { hasText: "Second thought" }).getByRole("button").click();
  await ui.confirm();
  await misses(".queued", "Second thought");
  await click("Remove");
  await sees("dialog", /1 queued message will never run.*Third thought/);
  await ui.confirm();
  await sees(".said", "1 waiting message never ran");
});

test("Undo names the turn and the files, and the evidence and the diff follow it, a redo and a merge", async () => {
  await spawn("apart", script(write("one.txt", "1\n")), { worktree: true });
  await ui.open();
  await sees("#name", "apart");
  await press("3");
  await sees("#diff", "one.txt");
  await world.call("undo", { agent_id: "apart" });
  await sees("#diff", "No changes");
  await press("2");
  await sees("#evidence", "one.txt undone");
  await click("Redo");
  await ui.confirm();
  await sees("#evidence", "one.txt unmerged");
  await world.call("merge", { agent_id: "apart" });
  await sees("#evidence", "one.txt merged");
  await press("3");
  await sees("#diff", /merged into your files.*one\.txt/s);

  await world.send("apart", "Only talk");
  await click("Undo");
  await sees("dialog", /Undo turn 1 of apart\?.*not its last turn.*already merged.*one\.txt/);
  await world.send("apart", script(write("two.txt", "2\n")));
  await ui.confirm();
  await sees(".said .bad", "Nothing was done");
  await click("Undo");
  await sees("dialog", /Undo turn 3 .*two\.txt/);
  await ui.confirm();
  await sees(".said", "Undid turn 3: 1 file.");
  expect(world.read("one.txt")).toBe("1\n");
});

test("the pane never stays on an agent that the filter hides, and the filter finds what rows show", async () => {
  await Promise.all([spawn("parser", "Fix the leap years"), running("lexer")]);
  const page = await ui.open({ hash: "#lexer" });
  await sees("#name", "lexer");
  for (const [words, name] of [
    ["LEAP years", "parser"],
    ["waiting for the model", "lexer"],
  ]) {
    await page.locator("#filter").fill(words);
    await sees("#name", name);
    expect(await ui.texts("#fleet .name")).toEqual([name]);
  }
  await page.locator("#filter").fill("no such words");
  await misses("#pane");
});

test("a message whose answer is lost runs once, however often it is sent", async () => {
  await spawn("once", "Hello");
  const page = await ui.open();
  await page.route(/call/, async (route) => {
    if (route.request().postDataJSON().operation !== "send") return route.continue();
    await route.fetch({ headers: { origin: ui.url.origin } });
    await route.abort();
  });
  await page.locator("#message").fill("Pay the bill");
  await press("Enter");
  await sees(".said .bad", "it cannot run twice");
  await page.unrouteAll({ behavior: "ignoreErrors" });
  await press("Enter");
  await page.waitForFunction(() => document.querySelector("#message").value === "");
  await world.call("wait");
  expect(world.model.requests.filter(({ prompt }) => prompt.includes("Pay the bill"))).toHaveLength(1);
});

test("the keyboard alone sends, stops, undoes and removes, and Enter by itself confirms nothing", async () => {
  await spawn("here", "Hello");
  await ui.open();
  await sees("#name", "here");
  const confirm = async (key) => {
    await sees(`[data-key="${key}"]`);
    await press(key);
    await sees("dialog");
    await press("Tab", "Enter");
  };
  const thinking = hold();
  await press("m");
  await ui.type(script(write("here.txt", "x\n"), thinking));
  await press("Enter");
  await thinking.reached;
  await sees('[data-key="s"]');
  await press("Escape", "s");
  await sees("dialog");
  await press("Enter");
  await misses("dialog");
  expect((await world.status("here")).state).toBe("running");
  await confirm("s");
  await confirm("u");
  await sees(".said", "Undid turn 2");
  await confirm("x");
  await sees(row("here"), "removed");
  expect([world.exists("here.txt"), await world.names()]).toEqual([false, []]);
});

test("an agent on another machine says where it is, and is stopped, merged and undone like any other", async () => {
  await using _ = await startBox(world);
  world.configure({ machines: { box: { ssh: "box" } } });
  const thinking = hold();
  await spawn("far", script(write("far.txt", "away\n"), thinking), { machine: "box", background });
  await Promise.all([thinking.reached, ui.open()]);
  await sees(row("far"), /running.*on box/);
  await click("Stop");
  await ui.confirm();
  await sees(".said", "Turn 1 was stopped.");
  await press("3");
  await sees(".line.added", "away");
  await click("Merge");
  await ui.confirm();
  await sees(".said", "Merged 1 file.");
  await click("Undo");
  await sees("dialog", /already merged.*far\.txt/);
  await ui.confirm();
  await sees(".said", "Undid turn 1");
  expect(world.exists("far.txt")).toBe(false);
  await world.call("stop", { all: true });
});
