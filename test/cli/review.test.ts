import { beforeEach, expect, test } from "bun:test";
import { claude, PLUGIN } from "../support/claude.ts";
import { shell, write } from "../support/model/server.ts";
import { writeFiles } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";

const TEN_LINES = "line\n".repeat(10);
const world = sharedWorld({ backends: ["codex", "omp"], files: { "sum.js": TEN_LINES, "old.js": "old\n" } });
const answer = (verdict, ...findings) => `\`\`\`json\n${JSON.stringify({ verdict, findings })}\n\`\`\``;
const finding = (severity, file, lines, reason) => ({ severity, file, lines, reason });
async function review(...args) {
  const { stdout, code } = await world.cli(["review", "--json", ...args]);
  return { ...JSON.parse(stdout), code };
}

beforeEach(() => {
  world.git("reset", "-q", "--hard");
  world.git("clean", "-qfd");
});

test("two models review side by side, findings that agree are one, and those that name nothing are marked", async () => {
  writeFiles(world.project, { "sum.js": `${TEN_LINES}added\n`, "new.js": "new\n" });
  world.git("rm", "-q", "old.js");
  const answers = [
    answer("approve", finding("P2", "./sum.js", [4], "May overflow."), finding("P3", "ghost.js", [1], "Unused.")),
    answer(
      "request_changes",
      finding("P1", "sum.js", [3, 5], "Overflows."),
      finding("P2", "sum.js", [12], "No test."),
      finding("P3", "old.js", [1], "Still imported."),
    ),
  ];
  const both = Promise.withResolvers();
  world.model.otherwise = async () => {
    const mine = answers.shift();
    if (answers.length === 0) both.resolve();
    return both.promise.then(() => mine);
  };
  const result = await review("--model", "codex", "--model", "omp");
  expect(result).toMatchObject({ verdict: "request_changes", code: 1 });
  const [agreed, ...rest] = result.findings;
  expect(agreed).toMatchObject({ severity: "P1", file: "sum.js", reason: "Overflows.", also: ["May overflow."] });
  expect(agreed.by.sort()).toEqual(["codex", "omp"]);
  expect(Object.fromEntries(rest.map(({ file, not_found }) => [file, not_found ?? "found"]))).toEqual({
    "sum.js": "The file ends at line 11.",
    "ghost.js": "There is no such file.",
    "old.js": "found",
  });
  for (const { text } of world.model.requests) expect(text).toMatch(/new\.js.*\+added/);
  expect(await world.names()).toEqual([]);
});

test("the exit code is 0 to approve, and 2 when there is no verdict", async () => {
  expect(await review()).toMatchObject({ code: 2, error: expect.stringContaining("nothing to review") });
  writeFiles(world.project, { "sum.js": "changed\n" });
  world.configure({ verify: "false" });
  world.model.otherwise = answer("approve");
  expect(await world.cli(["review"])).toMatchObject({ code: 0, stdout: expect.stringMatching(/^approve: /) });
  expect(await review("--model", "codex", "--model", "no-such-model")).toMatchObject({
    verdict: "incomplete",
    code: 2,
  });
  world.model.otherwise = "Looks good to me.";
  expect(await review()).toMatchObject({ verdict: "incomplete", code: 2 });
  expect(await review("--branch", "nowhere")).toMatchObject({ code: 2, error: expect.stringContaining("no nowhere") });
});

test("a branch is reviewed as it is committed, checked out or not", async () => {
  const main = world.git("branch", "--show-current");
  world.git("switch", "-qc", "topic");
  writeFiles(world.project, { "topic.js": "one\ntwo\n" });
  world.git("add", ".");
  world.git("commit", "-qm", "Add a topic");
  world.model.otherwise = answer("request_changes", finding("P1", "topic.js", [2], "Wrong."));
  for (const checkedOut of ["topic", main]) {
    world.git("switch", "-q", checkedOut);
    const { findings } = await review("--branch", "topic");
    expect([findings.length, findings[0].not_found]).toEqual([1, undefined]);
    expect(world.seen().prompt).toContain("+two");
  }
});

test("an agent's work is reviewed with its code at hand, by the command and by an expert that comes after it", async () => {
  await world.spawn("author", world.script(write("made.js", "made here\n")), { worktree: true });
  const findings = [finding("P1", "made.js", [1], "Wrong.")];
  world.model.otherwise = ({ results }) =>
    results.length ? answer("request_changes", ...findings) : shell("cat made.js");
  const result = await review("--agent", "author");
  expect([result.code, result.findings[0].not_found]).toEqual([1, undefined]);
  expect(world.seen().results[0]).toContain("made here");

  expect(await world.spawn("critic", "Review it.", { expert: "code-reviewer", after: ["author"] })).toMatchObject({
    data: { verdict: "request_changes", findings },
    warnings: expect.arrayContaining([expect.stringContaining("It got a worktree")]),
  });
  await world.send("author", world.script(write("made.js", "mended\n"), "Fixed."));
  const judge = ({ results }) => answer(results.at(-1).includes("mended") ? "approve" : "request_changes");
  expect((await world.send("critic", world.script(shell("cat made.js"), judge))).data.verdict).toBe("approve");
});

test("a rejection needs the user, is in the report, and keeps that work out of a batch's merge", async () => {
  const work = ({ text, results }) => {
    const [, item] = /Make <<(\w+)>>/.exec(text);
    if (item === "broken") return { status: 400, error: "Bad request" };
    return results.length ? "done" : write(`${item}.js`, "made\n");
  };
  world.model.otherwise = work;
  await world.spawn("all", "Make <<{item}>>.", { each: ["good", "bad", "broken"], worktree: true });
  const findings = [finding("P2", "bad.js", [1], "Slow."), finding("P0", "bad.js", [1], "Loses the total.")];
  world.model.otherwise = answer("request_changes", ...findings);
  expect(await review("--agent", "all")).toMatchObject({
    code: 1,
    subject: expect.stringContaining("without all-broken"),
  });
  expect(world.seen().prompt).toMatch(/Make <<good>>.*Make <<bad>>/s);

  const needs = async () =>
    Object.fromEntries(
      (await world.call("list", { attention: true })).agents.map((each) => [each.agent_id, each.needs]),
    );
  expect(await needs()).toEqual({ "all-good": "unmerged", "all-bad": "rejected", "all-broken": "failed" });
  expect(await world.status("all")).toMatchObject({
    counts: { completed: 2, rejected: 1 },
    attention: [{ agent_id: "all-broken" }, { agent_id: "all-bad", review: { findings: [{ severity: "P0" }] } }],
  });
  const { stdout: report } = await world.cli(["report"]);
  expect(report).toContain("Loses the total.");
  expect(report).not.toMatch(/deleg8 merge all-bad/);
  expect(JSON.stringify(await world.call("merge", { agent_id: "all" }))).toMatch(/Left out.*Loses the total/);
  expect(["good.js", "bad.js"].map(world.exists)).toEqual([true, false]);

  await world.send("all-bad", world.script("I disagree."));
  expect((await needs())["all-bad"]).toBe("rejected");
  await world.send("all-bad", world.script(write("bad.js", "mended\n")));
  expect((await needs())["all-bad"]).toBe("unmerged");
});

test("an expert's rejection stands until that expert approves, whatever another says", async () => {
  await world.spawn("author", world.script(write("made.js", "made\n")), { worktree: true });
  const needs = async () => (await world.call("list")).agents.find(({ agent_id }) => agent_id === "author").needs;
  const judge = (name, expert, reply) => world.spawn(name, world.script(reply), { expert, after: ["author"] });
  await judge("critic", "code-reviewer", answer("request_changes", finding("P1", "made.js", [1], "Wrong.")));
  await judge("guard", "security-analyst", answer("approve"));
  expect(await needs()).toBe("rejected");
  await world.send("critic", world.script(answer("approve")));
  expect(await needs()).toBe("unmerged");
});

test("/deleg8:review runs the command unasked, and Claude gets the findings", async () => {
  writeFiles(world.project, { "sum.js": "changed\n" });
  world.model.otherwise = answer("request_changes", finding("P0", "sum.js", [1], "Loses the total."));
  const run = ({ text }) => shell(`${JSON.parse(`"${/```sh\\n(.*?)\\n```/.exec(text)[1]}"`)} --model omp`);
  const prompt = `/deleg8:review with omp ${world.script(run, ({ results }) => results.join())}`;
  expect(await claude(world, ["-p", prompt, ...PLUGIN, "--permission-mode", "default"])).toContain("Loses the total.");
});

test("work that has landed can still be reviewed by its agent's name", async () => {
  await world.spawn("author", world.script(write("made.js", "made here\n")), { merge: true });
  world.model.otherwise = answer("approve");
  expect((await review("--agent", "author")).code).toBe(0);
  expect(world.seen().text).toContain("+made here");
});
