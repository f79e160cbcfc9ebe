import { expect, test } from "bun:test";
import { source as axe } from "axe-core";
import { hold, shell, tool, write } from "../support/model/server.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { lane, PHONE, row, sharedPage, TIMEOUT_MS } from "./browser.ts";
import { launchFirefox } from "./programs.ts";

const DEEP = `${"a-long-folder-name/".repeat(8)}the-file.txt`;
const numbered = (count) => Array.from({ length: count }, (_, index) => `line ${index}\n`).join("");
const world = sharedWorld({
  files: {
    ".gitignore": "out/\n.env\n",
    "old.txt": "goes\n",
    "before.txt": numbered(5),
    "run.sh": "true\n",
    "dos.txt": "one\r\ntwo\r\nthree\r\n",
    [DEEP]: "deep\n",
  },
});
const ui = sharedPage(world);
const { sees, press, click, choose } = ui;
const { script, spawn } = world;
const background = true;

/** The text of those elements that are cut, or stick out of the window. */
const cutOff = (selector) =>
  ui.page
    .locator(selector)
    .evaluateAll((all) =>
      all
        .filter((each) => each.scrollWidth > each.clientWidth + 1 || each.getBoundingClientRect().right > innerWidth)
        .map((each) => each.textContent),
    );

test("the diff marks what happened to each file, shows its whole path, and keeps notes apart", async () => {
  const changes = `rm old.txt; mv before.txt after.txt; chmod +x run.sh; ln -s run.sh link; sed -i s/two/2/ dos.txt; echo x >> ${DEEP}; echo A=1 > .env`;
  const verify = `echo ${"a long check ".repeat(30)}; exit 7`;
  await spawn("mover", script(shell(changes)), { verify });
  await ui.open({ viewport: PHONE, hash: "#mover" });
  await sees("#frames .check strong", "exit 7");
  expect(await cutOff(".check strong")).toEqual([]);
  await press("3");
  await sees("#diff > .note", /Left out.*\.env/);
  expect(await ui.texts(".file > summary")).toEqual([
    `${DEEP}+1 −0`,
    "after.txtrenamed from before.txt+0 −0",
    "dos.txtCRLF+1 −1",
    "linknewlink+1 −0",
    "old.txtdeleted+0 −1",
    "run.shmode 644 → 755+0 −0",
  ]);
  expect(await ui.texts(".file:has-text('dos.txt') .line")).toEqual(["one", "two", "2", "three"]);
  expect(await cutOff(".path, .line, html")).toEqual([]);
});

test("the diff keeps the reader's place and folds while the agent writes", async () => {
  const thinking = hold();
  const steps = [write("b.txt", "b\n"), write("c.txt", numbered(300)), thinking];
  await spawn("writer", script(...steps), { worktree: true, background });
  await thinking.reached;
  const page = await ui.open();
  await sees("#name", "writer");
  await press("3");
  await page.locator(".file summary", { hasText: "b.txt" }).click();
  const line = page.locator('.file:has-text("c.txt") [data-after="150"]');
  await line.scrollIntoViewIfNeeded();
  const { y } = await line.boundingBox();
  thinking.release(write("a.txt", numbered(100)));
  await sees(".file", "a.txt");
  expect((await line.boundingBox()).y).toBeCloseTo(y, -1);
  expect(await page.locator(".file:not([open]) .path").textContent()).toBe("b.txt");
});

test("a wait for a lock shows its length so far, and names the present holder", async () => {
  world.write({ "out/build.sh": 'until [ -e "out/$1" ]; do sleep 0.05; done\n' });
  const build = (name) =>
    spawn(name, script(shell(`sh out/build.sh ${name}`)), { exclusive: [{ pattern: "build" }], background });
  const page = await ui.open();
  await build("first");
  await sees(lane("first"), "has held build");
  for (const name of ["second", "third"]) {
    await build(name);
    await sees(lane(name), /has waited <?\d+ s for build, which first holds/);
  }
  world.write({ "out/first": "" });
  await sees(lane("third"), "which second holds");
  await sees(`${row("third")} .news`, "second");
  await sees(lane("second"), "has held build");
  const [held, waited] = await Promise.all(
    [`${lane("first")} .held`, `${lane("second")} .wait`].map((bar) => page.locator(bar).boundingBox()),
  );
  expect(waited.x).toBeGreaterThan(held.x);
  expect(waited.x).toBeLessThan(held.x + held.width);
});

test("the timeline has a local date, folds idle hours, and says what it leaves out", async () => {
  await Promise.all(["old", "morning", "noon"].map((name) => spawn(name, "Hello")));
  const page = await ui.open({ timezoneId: "Asia/Tokyo" });
  const starts = ["2020-03-01T00:00Z", "2020-03-04T00:00Z", "2020-03-04T03:10Z"].map(Date.parse);
  await page.route(/call/, async (route) => {
    if (route.request().postDataJSON().operation !== "timeline") return route.continue();
    const { moments } = await (await route.fetch({ headers: { origin: ui.url.origin } })).json();
    const keys = [...new Set(moments.slice(-6).map(({ key }) => key))];
    const moved = moments.map((each) => ({
      ...each,
      at: starts[keys.indexOf(each.key)] + (each.type === "end" ? 600_000 : 0),
    }));
    await route.fulfill({ json: { moments: moved } });
  });
  await page.reload();
  await sees("#axis", /4 Mar, 0?9:00.*20 min of work/);
  await sees("#left-out", "Left out: 3.0 h in which nothing ran · 1 earlier turn");
  const [track, bar] = await Promise.all(
    [".track", ".track .good"].map((part) => page.locator(part).first().boundingBox()),
  );
  expect(bar.width / track.width).toBeGreaterThan(0.45);
  await click("Show earlier", "#timeline");
  await sees("#axis", "1 Mar");
  await page.unrouteAll({ behavior: "ignoreErrors" });
});

test("a usage limit's end is in local time", async () => {
  const resets_at = Math.round(Date.now() / 1000) + 3600;
  await spawn(
    "limited",
    script({
      status: 429,
      type: "usage_limit_reached",
      error: "Usage limit reached",
      headers: { "retry-after": "3600", "x-codex-primary-reset-at": `${resets_at}` },
    }),
    { background },
  );
  await ui.open();
  await sees(`${row("limited")} .news`, /usage limit, until (\d+ \w+, )?\d+:\d\d:/);
});

test("in the dark, a turn of a moment still has a bar that stands out", async () => {
  await spawn("slow", script(hold()), { background });
  await spawn("quick", "Hello");
  const page = await ui.open({ colorScheme: "dark" });
  await page.clock.setFixedTime(Date.now() + 3_600_000);
  await sees("#axis", "60 min");
  const bar = page.locator(`${lane("quick")} .good`);
  expect((await bar.boundingBox()).width).toBe(5);
  const [, green, , alpha] = await bar.evaluate((each) => getComputedStyle(each).backgroundColor.match(/[\d.]+/g));
  expect([green > 180, alpha]).toEqual([true, undefined]);
});

test("it follows the system's theme until the other is chosen, in new tabs too", async () => {
  const isDark = (page) =>
    page.evaluate(() => Number(getComputedStyle(document.documentElement).backgroundColor.match(/\d+/)) < 128);
  const page = await ui.open({ colorScheme: "dark" });
  expect(await isDark(page)).toBe(true);
  await press("t");
  const other = await page.context().newPage();
  await other.goto(ui.url.href);
  expect(await isDark(other)).toBe(false);
});

test("long names are whole, and the page passes an accessibility check, wide and narrow, light and dark", async () => {
  const name = "migrate-the-billing-service-to-the-new-queue";
  const steps = [
    shell("git stash"),
    write("new.txt", "new\n"),
    { text: "# Plan\n- `one`\n- https://example.invalid", ...tool("ask", { question: "Which?" }) },
  ];
  await Promise.all([
    spawn(name, script(...steps)),
    spawn("broken", script({ status: 400, error: "No." })),
    spawn("many", "{item}", { each: ["a"] }),
  ]);
  const faults = async () => {
    const { violations } = await ui.page.evaluate(() => axe.run({ resultTypes: ["violations"] }));
    return violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
  };
  for (const [colorScheme, viewport] of [
    ["light", { width: 1280, height: 800 }],
    ["dark", PHONE],
  ]) {
    const page = await ui.open({ colorScheme, viewport });
    await page.evaluate(axe);
    await sees(row(name));
    expect([await cutOff(".name, html"), await faults()]).toEqual([[], []]);
    await choose(name);
    await sees("#frames .reply");
    expect([await cutOff("#name, .actions, html"), await faults()]).toEqual([[], []]);
    await press("3");
    await sees(".line.added");
    expect(await faults()).toEqual([]);
    await click("Undo");
    await sees("dialog");
    expect(await faults()).toEqual([]);
  }
});

test("Firefox shows a transcript and a diff, confirms in a dialog, and sends a message", async () => {
  await spawn("fox", script(write("fox.txt", "quick\n"), "**Written.**"), { worktree: true });
  await using browser = await launchFirefox();
  const page = await browser.newPage();
  const errors = [];
  page.on("pageerror", ({ message }) => errors.push(message));
  const says = (selector, text) => [...document.querySelectorAll(selector)].some((each) => each.textContent === text);
  const shows = (selector, text) => page.waitForFunction(says, { timeout: TIMEOUT_MS, polling: 50 }, selector, text);
  await page.setViewport({ width: 1280, height: 800 });
  await page.goto(ui.url.href);
  await shows("#frames strong", "Written.");
  await shows("#pane button", "Merge");
  for (const key of ["Escape", "3"]) await page.keyboard.press(key);
  await shows(".line.added code", "quick");
  await page.keyboard.press("g");
  await shows("dialog .primary", "Merge");
  await page.click("dialog .primary");
  await shows(".said span", "Merged 1 file.");
  await page.keyboard.press("1");
  await page.type("#message", `${script("Again.")}\n`);
  await shows("#frames .reply p", "Again.");
  expect([world.read("fox.txt"), errors]).toEqual(["quick\n", []]);
});

test("of 1,000 agents every one is listed, a link scrolls to its agent, and the filter finds one", async () => {
  await spawn("gate", script(hold()), { background });
  const each = Array.from({ length: 999 }, (_, index) => `${index}`);
  await spawn("worker", "Later {item}", { each, after: ["gate"], background });
  const page = await ui.open({ hash: "#worker-700" });
  await sees("#totals", "1 running · 999 queued");
  await sees("#name", "worker-700");
  expect(await page.locator(".members .row").count()).toBe(999);
  expect(await page.locator(row("worker-700")).boundingBox()).toSatisfy(({ y }) => y > 0 && y < 720);
  await page.locator("#filter").fill("worker-137");
  await sees("#name", "worker-137");
  expect(await ui.texts("#fleet .name")).toEqual(["worker", "worker-137"]);
});
