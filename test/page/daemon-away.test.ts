import { expect, test } from "bun:test";
import { hold } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { lane, row, sharedPage } from "./browser.ts";

const world = sharedWorld();
const ui = sharedPage(world);
const { sees, misses, choose } = ui;
const { script, spawn } = world;
const isStart = (request) => request.postDataJSON().operation === "attend" && "id" in request.postDataJSON();
const refused = (page) => page.waitForResponse((response) => response.status() === 503);

test("a frozen daemon gets a banner, and times stand still until it answers", async () => {
  await spawn("busy", script(hold()), { background: true });
  const page = await ui.open();
  await sees(row("busy"), "running");
  const pid = await world.daemonPid();
  await page.clock.install();
  process.kill(pid, "SIGSTOP");
  try {
    await eventually(() => page.clock.fastForward(60_000).then(() => page.locator("#trouble").count()));
    await sees("#trouble", "does not answer");
    const time = await ui.texts(`${row("busy")} .time`);
    await page.clock.fastForward(600_000);
    expect(await ui.texts(`${row("busy")} .time`)).toEqual(time);
  } finally {
    process.kill(pid, "SIGCONT");
  }
  await misses("#trouble");
});

test("a stopped daemon stays stopped, what was read stays on show, and a failed start says why", async () => {
  await Promise.all([spawn("read", script("All of it.")), spawn("unread", "Hello")]);
  const page = await ui.open({ hash: "#read" });
  await sees("#frames", "All of it.");
  await world.cli(["daemon", "stop"]);
  await sees("#trouble", "not running");
  await choose("unread");
  await sees("#frames", "cannot be read until the daemon is back");
  await choose("read");
  await sees("#frames", "All of it.");

  const failStart = (route) =>
    isStart(route.request())
      ? route.fulfill({ status: 400, json: { code: "disk", cause: "The disk is full.", ways_out: [] } })
      : route.continue();
  await page.route(/call/, failStart);
  await ui.click("Start it", "#trouble");
  await sees("#trouble", "The disk is full.");
  await refused(page);
  await refused(page);
  expect([await ui.texts("#trouble span"), await world.daemonPid()]).toEqual([
    [expect.stringContaining("full")],
    undefined,
  ]);
  await page.unroute(/call/);
  await ui.click("Start it", "#trouble");
  await misses("#trouble");
});

test("after a stop and a start from elsewhere, the page still brings back a daemon that crashes", async () => {
  const page = await ui.open();
  await sees("#fleet :is(.row, .note)");
  await world.cli(["daemon", "stop"]);
  await sees("#trouble");
  const attended = page.waitForResponse((response) => isStart(response.request()));
  await world.cli(["list"]);
  await attended;
  const pid = await world.daemonPid();
  process.kill(pid, "SIGKILL");
  expect(await eventually(async () => ![pid, undefined].includes(await world.daemonPid()))).toBe(true);
});

test("a turn that a crash cut counts its silent time, and not the time in which the daemon was down", async () => {
  world.configure({ resume: false });
  const thinking = hold();
  await spawn("cut", script(thinking), { background: true });
  await thinking.reached;
  const pid = await world.daemonPid();
  await Bun.sleep(3000);
  process.kill(pid, "SIGSTOP");
  const frozen = Date.now();
  await Bun.sleep(3000);
  process.kill(pid, "SIGKILL");
  const page = await ui.open({ hash: "#cut" });
  await sees(row("cut"), /interrupted\d+ s/);
  const { frames } = await world.call("output", { agent_id: "cut", format: "raw" });
  const [, shown] = /interrupted after (\d+) s/.exec(await page.locator(`${lane("cut")} .bad`).getAttribute("title"));
  expect(Number(shown)).toBeWithin(2, (frozen - frames[0].at) / 1000 + 1);
  await sees("#standing", "send it a message to go on");
});
