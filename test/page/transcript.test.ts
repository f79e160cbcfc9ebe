import { expect, spyOn, test } from "bun:test";
import { fixtures } from "../support/backends/index.ts";
import { hold, shell, tool, write } from "../support/model/server.ts";
import { wires } from "../support/model/wires.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { row, sharedPage } from "./browser.ts";

const world = sharedWorld({ backends: ["codex", ...Object.keys(fixtures).filter((name) => name !== "codex")] });
const ui = sharedPage(world);
const { sees, press } = ui;
const { script, spawn } = world;
const background = true;

test.each(Object.keys(fixtures))(
  "%s: prompt, calls with their results, refusal, reply and end are in order",
  async (backend) => {
    const steps = [{ text: "Looking.", ...shell("echo sum$((1+1))") }, shell("git stash"), "It is **two**."];
    await Promise.all([spawn(backend, `Add them ${script(...steps)}`, { backend, background }), ui.open()]);
    await sees(
      "#frames",
      /^Turn 1.*Add them.*Looking\..*call.*echo sum.*sum2.*ruleRefused git stash.*It is two\.completed/s,
    );
  },
);

test("an agent's turn shows as it runs, then its sub-tasks, checks and cost", async () => {
  const thinking = hold();
  const steps = [
    tool("task_create", { label: "Rewrite the notes" }),
    { text: "Writing now.", ...write("notes.txt", "new\n") },
    thinking,
  ];
  await spawn("writer", script(...steps), { verify: "echo verified", background });
  await ui.open();
  await sees("#frames", "Writing now.");
  await sees(row("writer"), /running.*waiting for the model/);
  thinking.release("All written.");
  await sees("#frames", /All written\..*completed1 file changed/);
  await sees(row("writer"), /completed.*\d s.*\$0\.\d+/);
  await press("2");
  await sees("#evidence", /passedecho verified.*notes\.txt.*Rewrite the notes/);
});

test("a reply that streams word by word grows in place, and a selection in it stays", async () => {
  const words = ["One.\n\n", "**two", " 3**  ", "- four"];
  const shown = words.map(() => Promise.withResolvers());
  const wire = wires.find(({ path }) => path.test("/v1/responses"));
  const { respond } = wire;
  using _ = spyOn(wire, "respond").mockImplementation((reply, ...rest) => {
    const whole = respond({ ...reply, pieces: words }, ...rest);
    async function* slowly() {
      let sent = 0;
      for (const event of (await whole.text()).split(/(?<=\n\n)/)) {
        yield event;
        if (event.includes("output_text.delta")) await shown[sent++].promise;
      }
    }
    return new Response(slowly(), { headers: whole.headers });
  });
  await spawn("talker", "Count", { background });
  const page = await ui.open();
  for (const [index, text] of [/^One\.$/, /^One\.\*\*two$/, /^One\.two 3$/, /four$/].entries()) {
    await sees(".reply", text);
    if (index === 0) await page.locator(".reply p").selectText();
    shown[index].resolve();
  }
  await sees("#frames", "completed");
  expect([await ui.texts(".reply strong"), await page.evaluate(() => `${getSelection()}`.trim())]).toEqual([
    ["two 3"],
    "One.",
  ]);
});

test("an agent's text stays text, wherever it shows, and Markdown loads nothing", async () => {
  const markup = "<img src=x onerror=document.title=1><u>under</u>";
  const links = "![logo](http://127.0.0.1/logo.png) [safe](javascript:alert(1)) [docs](https://example.invalid/)";
  const steps = [
    tool("task_create", { label: markup }),
    tool("msg", { text: markup }),
    shell(`echo '${markup}' | tee '<u>.txt'`),
    `${markup} \x1b[31m \u202e &#x202e;\n\n${links}`,
  ];
  await spawn("marker", `${markup} ${script(...steps)}`);
  const page = await ui.open();
  await sees("#frames .reply", `${markup} \\u001b[31m \\u202e \\u202e`);
  expect(await page.locator("a").evaluateAll((all) => all.map(({ href, text }) => href === text && href))).toEqual([
    "http://127.0.0.1/logo.png",
    "https://example.invalid/",
  ]);
  await page.locator("#frames .call summary").last().click();
  await sees("#frames .call pre", markup);
  for (const [key, part] of [
    ["1", "#frames"],
    ["2", "#evidence"],
    ["3", "#diff .added"],
  ]) {
    await press(key);
    await sees(part, markup);
    expect(await page.locator("img, u").count()).toBe(0);
  }
});

test("a huge transcript opens at its end, and goes back on request", async () => {
  const text = Array.from({ length: 70_000 }, (_, index) => `line ${index}`).join("\n");
  await spawn("talker", `The very start ${script(text)}`);
  const page = await ui.open();
  await sees("#frames", "line 69999");
  expect(await page.locator("#frames .end").boundingBox()).toSatisfy(({ y }) => y < 720);
  expect(await page.locator("#frames .prompt").count()).toBe(0);
  await press("e");
  await sees("#frames .prompt", "The very start");
  expect(await page.locator("#frames .reply").textContent()).toBe(text);
});

test("a reply that the provider begins again leaves the transcript, and earlier ones stay", async () => {
  await ui.open();
  fixtures.claude.allowRetries(world.env.HOME);
  const retried = hold();
  const steps = [{ text: "Looking.", ...shell("true") }, { text: "It is 41 beca", cut: true }, retried];
  await spawn("unsure", script(...steps), { backend: "claude", background });
  await ui.choose("unsure");
  await sees("#frames", "It is 41 beca");
  retried.release("It is 42.");
  await sees("#frames", "It is 42.");
  expect(await ui.texts("#frames .reply")).toEqual(["Looking.", "It is 42."]);
});
