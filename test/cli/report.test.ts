import { expect, test } from "bun:test";
import { reportText, sinceOf } from "../../server/cli/report.ts";
import { SILENT, startHook } from "../plugin/hook.ts";
import { claude, PLUGIN } from "../support/claude.ts";
import { shell, tool, write } from "../support/model/server.ts";
import { startWorld } from "../support/world.ts";

test("the morning after, each way in says what needs the user first, and removed agents keep their history", async () => {
  await using world = await startWorld();
  const { script } = world.model;
  const spawn = (agent_id, task, steps, more) =>
    world.call("spawn", { agent_id, initial_prompt: `${task} ${script(...steps)}`, ...more });
  expect(await startHook(world, "attention")).toEqual(SILENT);
  await spawn("fine", "Fix the dates.", [write("dates.txt", "x\n"), "Fixed. ![x](http://localhost/x) <b>\n# Title"]);
  expect(await startHook(world, "attention")).toEqual(SILENT);
  await spawn("apart", "Add a cache.", [write("cache.txt", "x\n")], { worktree: true });
  await spawn("broken", "Port it.", [{ status: 401, error: "Bad key" }]);
  await spawn("curious", "Migrate.", [tool("ask", { question: "Which database?" })]);
  await world.call("spawn", { agent_id: "many", initial_prompt: "Lint {item}.", each: [..."abcdefg"] });

  const { agents } = await world.call("list", { attention: true });
  expect(agents).toMatchObject([
    { agent_id: "curious", needs: "question", question: "Which database?", task: expect.stringContaining("Migrate.") },
    { agent_id: "broken", needs: "failed", error: expect.stringContaining("Bad key") },
    { agent_id: "apart", needs: "unmerged" },
  ]);
  expect(Date.now() - Date.parse(agents[0].ended)).toBeLessThan(60_000);
  expect((await world.cli(["list", "--attention"])).stdout).toMatch(/curious.*question: Which database\?/);

  const { stdout } = await world.cli(["report"]);
  expect(stdout).toMatch(
    /11 agents · 3 need you.*## Needs an answer.*## Failed.*Bad key.*## Unmerged.*## Changed nothing \(7\).*## Landed \(1\)/s,
  );
  expect(stdout).toContain("Fixed. !\\[x\\](http://localhost/x) \\<b\\> # Title");
  expect(stdout).toContain("**many** · 7 agents");
  const report = async (...args) => JSON.parse((await world.cli(["report", "--json", ...args])).stdout);
  expect((await report("--since", "0s")).agents).toHaveLength(3);

  const line =
    "deleg8 agents need you: 1 waiting for an answer (curious), 1 failed (broken), 1 with unmerged work (apart).";
  expect(JSON.parse((await startHook(world, "attention")).stdout).systemMessage).toBe(line);
  await world.cli(["daemon", "stop"]);
  expect(JSON.parse((await startHook(world, "attention")).stdout).systemMessage).toBe(line);
  await claude(world, ["-p", "Good morning.", ...PLUGIN]);
  expect(world.model.requests.at(-1).text).toContain(line);

  const before = await report();
  await world.cli(["stop", "--all"]);
  const after = await report();
  expect([after.usage, after.agents.length]).toEqual([before.usage, 11]);
  expect(after.agents.find(({ agent_id }) => agent_id === "fine")).toMatchObject({ changed_files: ["dates.txt"] });
  expect((await world.cli(["report"])).stdout).toMatch(/nothing needs you.*Bad key.*on the branch deleg8/s);
  expect((await world.call("list")).agents).toEqual([]);
  expect((await world.call("list", { removed: true })).agents).toHaveLength(11);
  expect(await startHook(world, "attention")).toEqual(SILENT);
  world.configure({ keep_days: 0 });
  const { usage } = before;
  expect(await report("--since", "12h")).toMatchObject({
    agents: [],
    usage,
    usage_by_model: [{ backend: "omp", usage }],
  });
  expect((await world.cli(["report"])).stdout).toMatch(
    /by model\n\n- omp · scripted\/main: .*\$.*by day\n\n- 20\d\d-/s,
  );
  expect(await report("--since", "2999-01-01")).toMatchObject({ usage_by_model: [], usage_by_day: [] });
});

test("a batch's report puts its cheats first and leads to their lines, and its diff and next command can be used", async () => {
  const list = [..."abcdefghij"].map((letter) => `${letter}\n`).join("");
  const files = { "list.txt": list, "old.txt": "1\n2\n", "from.txt": "moves\n", "a.test.js": "// A test.\ncheck();\n" };
  await using world = await startWorld({ files });
  const steps = {
    top: [shell("sed -i.bak s/b/B/ list.txt; rm list.txt.bak; mv from.txt to.txt")],
    below: [shell("sed -i.bak s/d/D/ list.txt; rm list.txt.bak old.txt")],
    cheat: [write("new.js", "1;\n2; // eslint-disable-line\n"), "Done.", "It is needed."],
    idle: ["All done."],
    broken: [write("half.txt", "x\n"), { status: 401, error: "Bad key" }],
  };
  const each = Object.keys(steps);
  await world.call("spawn", { agent_id: "job", each, worktree: true, verify: "true" });
  await Promise.all(
    each.map((item) => world.call("send", { agent_id: `job-${item}`, message: world.model.script(...steps[item]) })),
  );
  const run = async (command) => (await world.cli(command.split(" "))).stdout;

  const { agents } = JSON.parse(await run("report --batch job --json"));
  expect(agents).toMatchObject([
    { agent_id: "job-cheat", group: "doubt", plain: false, tries: 1, doubts: [{ at: ["new.js:2"] }] },
    { agent_id: "job-broken", group: "failed", plain: false },
    { agent_id: "job-below", plain: false, lines: { added: 1, removed: 3 }, deleted_files: ["old.txt"] },
    { agent_id: "job-top", group: "unmerged", plain: true, lines: { added: 1, removed: 1 }, changed: 3 },
    { agent_id: "job-idle", group: "unchanged", plain: false, text: "All done." },
  ]);
  const text = await run("report");
  expect(await run(/See it: `deleg8 (.*)`/.exec(text)[1])).toContain("+2; // eslint-disable-line");
  expect(await run("output job-below --format diff --files ./old.txt")).not.toContain("list.txt");

  const { diff, note } = await world.call("output", { agent_id: "job", format: "diff" });
  expect([note, ...diff.match(/^# .*/gm)]).toEqual([
    "Left out, as they did not complete: job-broken.",
    "# Left out, as they did not complete: job-broken.",
    "# Agent job-top",
    "# Agent job-below",
    "# Agent job-cheat (doubted)",
  ]);
  await Bun.$`git apply < ${Buffer.from(diff)}`.cwd(world.project).env(world.env);
  const both = list.replace("b", "B").replace("d", "D");
  expect(world.read("list.txt")).toBe(both);
  await Bun.$`git reset -q --hard && git clean -qf`.cwd(world.project).env(world.env);

  await world.call("send", { agent_id: "job-idle", message: world.model.script(write("list.txt", "other\n")) });
  expect((await world.call("output", { agent_id: "job", format: "diff" })).note).toContain(
    'does not apply as a whole, as changes conflict: job-idle and job-below in "list.txt"',
  );
  await world.call("undo", { agent_id: "job-idle" });
  await run(/Next: `deleg8 (merge .*)`/.exec(text)[1]);
  await world.call("undo", { agent_id: "job-below" });
  expect(JSON.parse(await run("report --json")).agents.filter(({ group }) => group === "landed")).toMatchObject([
    { agent_id: "job-top", lines: { added: 1, removed: 1 } },
  ]);
  await world.call("undo", { agent_id: "job-below", redo: true });
  expect([world.read("list.txt"), world.exists("new.js"), world.exists("half.txt")]).toEqual([both, false, false]);
  await world.call("merge", { agent_id: "job-broken", branch: "half" });
  expect(await run("report")).toMatch(/job-broken.* · on the branch half/);
  await run("stop job");
  expect(JSON.parse(await run("report --batch job --json")).agents).toMatchObject([
    { group: "doubt", branch: expect.any(String) },
    { group: "failed", branch: "half" },
    { group: "landed" },
    { group: "landed" },
    { agent_id: "job-idle", group: "undone" },
  ]);
});

test("a batch's diff applies where its agents took turns at one file in the checkout", async () => {
  await using world = await startWorld({ files: { "list.txt": "a\nb\nc\nd\ne\n" } });
  await world.call("spawn", { agent_id: "job", each: ["one", "two"] });
  for (const [agent_id, text] of [
    ["job-two", "A\nb\nc\nd\ne\n"],
    ["job-one", "A\nb\nC\nd\ne\n"],
    ["job-two", "A\nb\nC\nd\nE\n"],
  ])
    await world.call("send", { agent_id, message: world.model.script(write("list.txt", text)) });
  const { diff } = await world.call("output", { agent_id: "job", format: "diff" });
  await Bun.$`git checkout -q . && git apply < ${Buffer.from(diff)}`.cwd(world.project).env(world.env);
  expect([world.read("list.txt"), diff.match(/^# .*/gm)]).toEqual([
    "A\nb\nC\nd\nE\n",
    ["# Agent job-two", "# Agent job-one"],
  ]);
});

test("of a large batch, only the rows with nothing new to look at are folded", () => {
  const row = (number, more) => ({
    agent_id: `job-${number}`,
    batch: "job",
    group: "landed",
    plain: true,
    changed: 1,
    ...more,
  });
  const agents = [
    ...[1, 2].map((number) => row(number, { plain: false, deleted_files: [`${number}.txt`] })),
    ...[3, 4].map((number) => row(number, { plain: false, fallback: "The provider refused." })),
    ...Array.from({ length: 20 }, (_, index) => row(index + 5)),
  ];
  const listed = (most) => reportText({ project: "/", agents }, most).match(/(?<=\*\*job-)\d+/g);
  expect([listed(20), listed(Infinity).length]).toEqual([["1", "2", "3"], 24]);
  expect(reportText({ project: "/", agents }, 20)).toContain("21 with nothing else to look at · 21 file changes");
});

test("--since takes a span, a time of day or a date, in local time", () => {
  const now = new Date(2027, 0, 2, 8, 30).getTime();
  expect(sinceOf("90m", now)).toBe(new Date(2027, 0, 2, 7).getTime());
  expect(sinceOf("2 Days", now)).toBe(now - 2 * 86_400_000);
  expect(sinceOf("22:00", now)).toBe(new Date(2027, 0, 1, 22).getTime());
  expect(sinceOf("2027-01-01", now)).toBe(new Date(2027, 0, 1).getTime());
  for (const bad of ["", "12", "soon", "2027-13-45"]) expect(() => sinceOf(bad, now)).toThrow("Write it as 12h");
});
