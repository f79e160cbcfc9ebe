import { afterAll, afterEach, beforeAll, expect, test } from "bun:test";
import { fixtures } from "../support/backends/index.ts";
import { hold, shell, tool, write } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { launchBrowser, startUi } from "./browser.ts";

const world = sharedWorld({ backends: ["codex", "claude"], files: { ".gitignore": "out/\n", "notes.txt": "old\n" } });
let browser;
let ui;
let page;
let errors;

beforeAll(async () => {
  [browser, ui] = await Promise.all([launchBrowser(), startUi(world)]);
});
afterEach(async () => {
  await page.close();
  expect(errors).toEqual([]);
});
afterAll(() => Promise.all([browser.close(), ui[Symbol.asyncDispose]()]));

async function open(options) {
  page = await browser.newPage(options);
  errors = [];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => /Security Policy|Trusted/.test(message.text()) && errors.push(message.text()));
  await page.goto(ui.url.href);
}

const sees = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const row = (name) => `#agents [data-agent="${name}"]`;
const lane = (name) => `#lanes [data-agent="${name}"]`;
async function press(...keys) {
  for (const key of keys) await page.keyboard.press(key);
}
const confirm = (key) => press(key, "Tab", "Enter");

test("an agent's turn shows as it runs, then its sub-tasks, refusals, checks, cost and diff", async () => {
  await open();
  await sees("#fleet-note", "No agents yet");
  const thinking = hold();
  const steps = [
    tool("task_create", { label: "Rewrite the notes" }),
    shell("git stash"),
    { text: "Writing now.", ...write("notes.txt", "new\n") },
    thinking,
  ];
  await world.spawn("writer", world.script(...steps), { verify: "echo verified", background: true });
  await sees("#frames", "Writing now.");
  await sees(row("writer"), /running.*waiting for the model/);
  await press("3");
  await sees("#diff", "show once it ends");

  thinking.release("All written.");
  await sees("#diff .added", "+new");
  const { model } = await world.status("writer");
  await sees(row("writer"), new RegExp(`idle${model}completed.*\\d s.*tokens`));
  await press("2");
  await sees("#evidence", /Rewrite the notes.*git stash.*echo verified: passed.*notes\.txt/);
  await press("1");
  await sees("#frames", /All written\..*completed1 file changed/);
});

test("an agent's text stays text, wherever it shows", async () => {
  const markup = "<img src=x onerror=document.title=1><u>under</u>";
  const steps = [
    tool("task_create", { label: markup }),
    tool("msg", { text: markup }),
    shell(`echo '${markup}' | tee '<u>.txt'`),
    `${markup} \x1b[31m \u202e`,
  ];
  await world.spawn("marker", `${markup} ${world.script(...steps)}`);
  await open();
  await sees("#frames .reply", `${markup} \\u001b[31m \\u202e`);
  await page.locator("#frames .result summary").last().click();
  await sees("#frames .result pre", markup);
  await press("2");
  await sees("#evidence", markup);
  await press("3");
  await sees("#diff .added", markup);
  expect(await page.locator("img, u").count()).toBe(0);
});

test("the keyboard alone sends, stops, merges, undoes and removes, and a refusal says why", async () => {
  await world.spawn("apart", world.script(write("apart.txt", "merged\n")), { worktree: true });
  await world.spawn("here", "Hello");
  await open();
  await sees("#name", "here");
  const thinking = hold();
  await press("m");
  await page.keyboard.type(`just ${world.script(write("here.txt", "x\n"), thinking)}`);
  await press("Enter");
  await thinking.reached;
  await sees("#state", "running");
  await press("Escape", "s", "Enter");
  expect((await world.status("here")).state).toBe("running");
  await confirm("s");
  await sees("#state", "aborted");
  await confirm("u");
  await sees("#said", "Put back 1 file.");
  expect(world.exists("here.txt")).toBe(false);

  await press("ArrowDown");
  await page.locator("#merge").waitFor();
  world.write({ "apart.txt": "the user's\n" });
  await confirm("g");
  await sees("#said.bad", "apart.txt");
  await Bun.file(`${world.project}/apart.txt`).delete();
  await confirm("g");
  await sees("#said", "Merged 1 file.");
  expect(world.read("apart.txt")).toBe("merged\n");
  await confirm("x");
  await page.locator(row("apart")).waitFor({ state: "detached" });
  expect(await world.names()).toEqual(["here"]);
});

test("the timeline shows who waited for which lock, and behind whom", async () => {
  world.write({ "out/build.sh": "until [ -e out/go ]; do sleep 0.05; done\n" });
  const build = (name) =>
    world.spawn(name, world.script(shell("sh out/build.sh")), { exclusive: [{ pattern: "build" }], background: true });
  await open();
  await build("first");
  await sees(lane("first"), "holds build");
  await build("second");
  await sees(lane("second"), "waits for build, behind first");
  world.write({ "out/go": "" });
  await world.call("wait");
  await sees(lane("second"), /waited .* for build, behind first/);
  await page.locator(`${lane("second")} .good`).waitFor();

  const [held, waited] = await page.evaluate(() =>
    ["first] .held", "second] .wait"].map((bar) =>
      document.querySelector(`#lanes [data-agent=${bar}`).getBoundingClientRect().toJSON(),
    ),
  );
  expect(waited.left).toBeGreaterThan(held.left);
  expect(waited.left).toBeLessThan(held.right);
});

test("with 250 agents every one is listed, and can be filtered and reached", async () => {
  await world.spawn("gate", world.script(hold()), { background: true });
  const names = Array.from({ length: 249 }, (_, index) => `worker-${index}`);
  await Promise.all(names.map((name) => world.spawn(name, "Later", { after: ["gate"], background: true })));
  await open();
  await sees("#totals", "1 running · 249 queued");
  expect(await page.locator("#agents tr").count()).toBe(250);
  await press("End");
  expect(await page.locator("#agents tr:last-child:focus").boundingBox()).toSatisfy(({ y }) => y > 0 && y < 720);
  await press("/");
  await page.keyboard.type("worker-137");
  await press("Enter");
  await sees("#name", "worker-137");
  expect(await page.locator("#agents tr").count()).toBe(1);
});

test("a huge transcript opens at its end, and goes back on request", async () => {
  const text = Array.from({ length: 70_000 }, (_, index) => `line ${index}`).join("\n");
  await world.spawn("talker", `The very start ${world.script(text)}`);
  await open();
  await sees("#frames", "line 69999");
  expect(await page.locator("#frames .prompt").count()).toBe(0);
  await press("e");
  await sees("#frames .prompt", "The very start");
  expect(await page.locator("#frames .reply").textContent()).toBe(text);
});

test("it follows the system's theme until the other is chosen", async () => {
  const isDark = () =>
    page.evaluate(() => Number(getComputedStyle(document.documentElement).backgroundColor.match(/\d+/)) < 128);
  await open({ colorScheme: "dark" });
  expect(await isDark()).toBe(true);
  await press("t");
  await page.reload();
  expect(await isDark()).toBe(false);
});

test("looking and acting leave the notices for the orchestrator", async () => {
  await world.spawn("other", "Hello");
  const thinking = hold();
  await world.cli(["spawn", "unreported", world.script(thinking), "--background"]);
  await open();
  await page.locator(row("unreported")).click();
  thinking.release("Finished unseen.");
  await sees("#frames", "completed");
  await press("3");
  await sees("#diff", "No changes.");
  await press("j");
  await confirm("x");
  await sees("#said", "Removed other");
  await Promise.all([["watch"], ["statusline"], ["output", "unreported", "--follow"]].map((args) => world.cli(args)));
  expect((await world.call("list")).notices).toEqual([expect.stringContaining("unreported completed")]);
});

test("the page outlives a crash of the daemon, and does not undo its stop", async () => {
  const thinking = hold();
  await world.spawn("cut", world.script(thinking), { background: true });
  await thinking.reached;
  await open();
  await sees(row("cut"), "running");
  process.kill(await world.daemonPid(), "SIGKILL");
  await sees(row("cut"), /dead.*interrupted/);
  await sees("#frames", "interrupted");

  await world.cli(["daemon", "stop"]);
  await sees("#trouble", "not running");
  await page.waitForResponse((response) => response.status() === 503);
  expect(await world.daemonPid()).toBeUndefined();
  await page.locator("#restart").click();
  await page.locator("#trouble").waitFor({ state: "hidden" });
  expect(await eventually(world.daemonPid)).toBeNumber();
});

test("a reply that the provider begins again leaves the transcript, and earlier ones stay", async () => {
  await open();
  fixtures.claude.allowRetries(world.env.HOME);
  const retried = hold();
  const steps = [{ text: "Looking.", ...shell("true") }, { text: "It is 41 beca", cut: true }, retried];
  await world.spawn("unsure", world.script(...steps), { backend: "claude", background: true });
  await sees("#frames", "It is 41 beca");
  retried.release("It is 42.");
  await sees("#frames", "It is 42.");
  expect(await page.locator("#frames .reply").allTextContents()).toEqual(["Looking.", "It is 42."]);
});
