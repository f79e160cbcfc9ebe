import { afterEach, expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { hold, shell, write } from "../support/model/server.ts";
import { eventually, writeFiles } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { APPROVE, answer, cast, finding, make, reject } from "./cast.ts";

const world = sharedWorld({ files: { "made.js": "old\n" } });
const REVIEWED = { review: ["codex"], worktree: true };
const BACKGROUND = { ...REVIEWED, background: true };
const wait = async (name) => (await world.call("wait", { agent_ids: [name] })).agents[0];
const worktrees = () => readdirSync(world.home.worktrees).filter((name) => !name.endsWith(".git")).length;

afterEach(() => {
  world.git("checkout", "-q", ".");
  world.git("clean", "-qfd");
});

test("grave findings go back to the author until the reviewer approves, with one place of max_running", async () => {
  world.configure({ max_running: 1 });
  const saving = () => {
    writeFiles(world.project, { "made.js": "the user's\n" });
    return "Made it.";
  };
  const read = shell("copy=$(mktemp -d) && cp -r . $copy && cd $copy && touch built && cat made.js");
  const seen = cast(world.model, {
    author: [make("first\n")[0], saving, ...make("second\n", "Mended."), "Nothing to add."],
    reviewer: [
      read,
      answer("request_changes", finding("P1", "Overflows."), finding("P3", "Odd name.")),
      shell("cat made.js"),
      answer("approve", finding("P3", "Odd name.")),
    ],
  });
  const result = await world.spawn("author", "Add the parser.", { ...REVIEWED, verify: "true" });
  expect(result).toMatchObject({
    outcome: "completed",
    text: "Made it.\n\nMended.",
    changed_files: ["made.js"],
    review: { verdict: "approve", rounds: 2, findings: [{ severity: "P3" }] },
    usage: { input_tokens: 800 },
  });
  expect(seen.reviewer[0].prompt).toMatch(/Add the parser\..*Made it\..*`true` exits with 0.*\+first/s);
  expect(seen.reviewer[1].results[0]).toMatch(/first\n*$/);
  expect(seen.reviewer[3].results).toEqual([expect.anything(), expect.stringMatching(/second\n*$/)]);
  expect(seen.author[2].prompt).toContain("P1 made.js:1: Overflows.");
  expect(seen.author[2].prompt).not.toContain("Odd name");

  expect(await world.send("author", "Anything else?")).toMatchObject({ outcome: "completed" });
  expect(seen.reviewer.length).toBe(4);
  expect(await world.call("list", { removed: true })).toMatchObject({
    agents: [{ agent_id: "author" }],
    usage: { input_tokens: 900 },
  });
});

test("a doubt that comes of mending a finding goes back too, and gets its own reason", async () => {
  const seen = cast(world.model, {
    author: [...make("// @ts-ignore\n"), "No types.", write("more.js", "// @ts-ignore\n"), "Mended.", "Nor here."],
    reviewer: [reject(), APPROVE],
  });
  const { doubts } = await world.spawn("author", "Add it.", { ...REVIEWED, verify: "true" });
  expect(seen.author[5].prompt).toContain("more.js");
  expect(doubts).toMatchObject([{ kind: "markers", reason: "Nor here." }]);
});

test("after the last round the turn fails with the author's answer, and an unchanged retry is no way round", async () => {
  const seen = cast(world.model, {
    author: [...make("new\n"), "No.", "No.", "It cannot overflow."],
    reviewer: [...Array(4).fill(reject("Overflows.")), APPROVE],
  });
  expect(await world.spawn("author", "Add it.", { review: ["codex"] })).toMatchObject({
    outcome: "failed",
    code: "rejected",
    error: expect.stringContaining("P1 made.js:1: Overflows."),
    text: "Made it.\n\nIt cannot overflow.",
    review: { verdict: "request_changes", rounds: 4 },
  });
  expect(seen.reviewer[3].prompt).toContain("It cannot overflow.");
  expect(await world.send("author", "It is meant so.")).toMatchObject({ outcome: "completed", review: { rounds: 1 } });
  expect(seen.reviewer[4].prompt).toMatch(/Add it\..*It is meant so\./s);
});

test.each([
  ["fails", { status: 400, error: "No such deployment" }, "No such deployment"],
  ["only talks", "Looks good to me.", "does not fit"],
  ["asks for changes and names none", answer("request_changes"), "named none"],
])("a reviewer that %s is never taken for approval", async (_, step, why) => {
  cast(world.model, { author: make("new\n"), reviewer: Array(9).fill(step) });
  expect(await world.spawn("author", "Add it.", { review: ["codex"] })).toMatchObject({
    outcome: "failed",
    error: expect.stringMatching(`codex gave no verdict: .*${why}`),
    review: { verdict: "incomplete" },
  });
});

test("a reviewer that cannot work is refused at spawn, and the config's options for authors are not a reviewer's", async () => {
  for (const name of ["codex:no such model", "gemini"])
    expect(await world.refusal("spawn", { agent_id: "a", review: [name] })).toStartWith(`review: ${name}: `);
  world.configure({ review: ["codex"], verify: "test -f made.js", own: ["made.js"], worktree: true });
  const seen = cast(world.model, { author: make("new\n"), reviewer: [APPROVE] });
  expect(await world.spawn("a", "Add it.")).toMatchObject({ outcome: "completed", review: { verdict: "approve" } });
  expect(seen.reviewer.map(({ text }) => text.includes("must pass"))).toEqual([false]);
});

test.each([
  ["its own", {}],
  ["its batch's", { each: ["one"] }],
])("when %s budget ends in mid-review, a send with more goes on with the review", async (_, more) => {
  const costly = { ...shell("true"), tokens: { input: 5000, output: 10 } };
  const seen = cast(world.model, { author: make("new\n"), reviewer: Array(9).fill(costly) });
  const result = await world.spawn("author", "Add it.", { ...REVIEWED, ...more, budget: { tokens: 1000 } });
  expect(result.outcome).toBe("over_budget");
  expect(result.usage.input_tokens).toBeGreaterThan(5000);
  expect(seen.reviewer.length).toBeLessThan(3);
  const later = cast(world.model, { reviewer: [APPROVE] });
  expect((await world.send("author", "Go on.", { budget: { tokens: 50_000 } })).outcome).toBe("completed");
  expect(later.reviewer.length).toBe(1);
});

test.each([
  ["the review", (held) => ({ author: make("new\n"), reviewer: [held] }), "unmerged"],
  ["the mending", (held) => ({ author: [...make("new\n"), held], reviewer: [reject()] }), "rejected"],
])("stop during %s ends the turn, and leaves no reviewer", async (_, steps, needs) => {
  const held = hold();
  cast(world.model, steps(held));
  await world.spawn("author", "Add it.", BACKGROUND);
  await held.reached;
  expect((await world.call("list")).agents).toMatchObject([{ agent_id: "author", state: "running" }]);
  expect(worktrees()).toBe(2);
  expect(await world.call("stop", { agent_id: "author", remove: false })).toMatchObject({ outcome: "aborted" });
  expect((await world.call("list")).agents).toMatchObject([{ state: "idle", needs }]);
  await world.call("stop", { agent_id: "author" });
  expect(worktrees()).toBe(0);
});

test("a steering message waits out a review and joins the mending, and an interrupt ends the review", async () => {
  const [reviewing, mending, third] = [hold(), hold(), hold()];
  const seen = cast(world.model, {
    author: [...make("new\n"), mending, "Mended.", ...make("newer\n"), "Stopped."],
    reviewer: [reviewing, APPROVE, third, APPROVE],
  });
  await world.spawn("author", "Add it.", BACKGROUND);
  await reviewing.reached;
  const steer = (message) => world.send("author", message, { mode: "steer", background: true });
  expect(await steer("Early word.")).toMatchObject({ state: "running", activity: "review, round 1", queued: 1 });
  expect(await world.refusal("merge", { agent_id: "author" })).toContain("is running");
  reviewing.release(reject());
  expect((await mending.reached).text).not.toContain("Early word.");
  await steer("Late word.");
  mending.release(shell("true"));
  await third.reached;
  expect(seen.reviewer[1].prompt).toContain("Late word.");
  expect(seen.author[4].prompt).toContain("Early word.");
  expect(await world.send("author", "Enough.", { mode: "interrupt" })).toMatchObject({
    outcome: "completed",
    text: "Stopped.",
    review: { verdict: "approve" },
  });
  const { turns } = await world.call("output", { agent_id: "author", format: "summary" });
  expect(turns.map(({ outcome }) => outcome)).toEqual(["completed", "aborted", "completed"]);
});

test("a review goes on after the death of the reviewer's process and of the daemon, and after its stop", async () => {
  const holds = [hold(), hold(), hold()];
  const seen = cast(world.model, { author: make("new\n"), reviewer: [...holds, APPROVE] });
  const { pid } = await world.spawn("author", "Add it.", BACKGROUND);
  await holds[0].reached;
  // Codex hosts all of these conversations in one process.
  process.kill(pid, "SIGKILL");
  await holds[1].reached;
  process.kill(await world.daemonPid(), "SIGKILL");
  await holds[2].reached;
  await world.cli(["daemon", "stop", "--force"]);
  expect(await wait("author")).toMatchObject({ outcome: "completed", review: { verdict: "approve", rounds: 1 } });
  expect(seen.author.length).toBe(2);
  await eventually(() => worktrees() === 1);
});

test("a reviewer's usage limit is waited out, and the author says so", async () => {
  const limit = { status: 429, error: "Usage limit reached for this quota", type: "usage_limit_reached" };
  cast(world.model, { author: make("new\n"), reviewer: [limit, APPROVE] });
  await world.spawn("author", "Add it.", BACKGROUND);
  await eventually(async () =>
    /^review, round 1: waiting for a usage limit/.test((await world.status("author")).activity),
  );
  expect(await wait("author")).toMatchObject({ outcome: "completed", review: { rounds: 1 } });
});
