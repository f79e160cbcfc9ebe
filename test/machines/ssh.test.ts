import { afterAll, beforeAll, beforeEach, expect, test } from "bun:test";
import { existsSync, readdirSync, readFileSync, readlinkSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { toPath } from "../../registry/git/byte-paths.ts";
import { mayArrive } from "../../registry/machines/fetch-files.ts";
import { hold, shell, tool, write } from "../support/model/server.ts";
import { eventually, isAlive } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { startWorld } from "../support/world.ts";
import { startBox } from "./sshd.ts";

const world = sharedWorld({
  files: { "a.txt": "a\n", "src/b.txt": "b\n", "old/c.txt": "c\n", ".gitignore": "*.local\nout/\n" },
});
let box;
const configure = (machine, more) => world.configure({ machines: { box: { ssh: "box", ...machine } }, ...more });
const spawn = (name, steps, more) => world.spawn(name, world.script(...steps), { machine: "box", ...more });
const wait = async (name) => (await world.call("wait", { agent_ids: [name] })).agents[0];
const frames = async (agent_id) => (await world.call("output", { agent_id, format: "raw" })).frames;
const lastResult = () => world.seen().results.at(-1);
const there = (folder) => readdirSync(join(box.hosted, readdirSync(box.hosted)[0], folder));

beforeAll(async () => {
  box = await startBox(world);
});
beforeEach(() => {
  box.line.down = false;
  configure();
  world.git("checkout", "-q", ".");
  world.git("clean", "-qfdx");
});
afterAll(() => box[Symbol.asyncDispose]());

test("an agent starts from the user's present files, and its work is diffed, merged and undone here", async () => {
  world.write({ "a.txt": "edited\n", "new.txt": "untracked\n" });
  const work =
    "echo more >> a.txt; git mv old moved; git commit -qam Moved; ln -s a.txt link; echo run > run.sh; chmod +x run.sh; head -c 6000000 /dev/urandom > big";
  const look = `cat a.txt new.txt; git status --short; ls ${world.project}`;
  const result = await spawn("one", [shell(look), shell(work), write("src/d.txt", "d\n"), "Finished"], {
    verify: "test -s big",
  });
  expect(result).toMatchObject({ outcome: "completed", text: "Finished", machine: "box", checks: [{ exit_code: 0 }] });
  expect(result.violations).toBeUndefined();
  expect(result.usage.input_tokens).toBe(400);
  expect(world.seen().results[0]).toMatch(/edited\\?n?\s*untracked\\?n?\s*ls: cannot access/);
  expect(result.changed_files).toEqual(["a.txt", "big", "link", "moved/c.txt", "old/c.txt", "run.sh", "src/d.txt"]);
  expect((await world.call("output", { agent_id: "one", format: "diff" })).diff).toContain("+more");
  expect(world.read("a.txt")).toBe("edited\n");

  await world.call("merge", { agent_id: "one" });
  expect([world.read("a.txt"), world.read("moved/c.txt"), world.exists("old")]).toEqual([
    "edited\nmore\n",
    "c\n",
    false,
  ]);
  expect(readlinkSync(join(world.project, "link"))).toBe("a.txt");
  expect(statSync(join(world.project, "run.sh")).mode & 0o100).toBeTruthy();
  expect(statSync(join(world.project, "big")).size).toBe(6_000_000);

  await world.call("undo", { agent_id: "one" });
  expect([world.read("a.txt"), world.exists("big")]).toEqual(["edited\n", false]);
  world.write({ "src/b.txt": "newer\n" });
  await world.send("one", world.script(shell("echo $(ls) $(cat a.txt src/b.txt)")), { sync: true });
  expect(lastResult()).toContain("a.txt new.txt old src edited newer");
  expect(world.seen().text).toContain("Finished");

  await world.call("stop", { agent_id: "one" });
  expect(there("trees")).toEqual([]);
});

test("the same rules hold there, and an agent's own tools reach the caller", async () => {
  const steps = [
    shell("git push"),
    shell("echo x > a.txt"),
    tool("msg", { text: "Halfway" }),
    tool("ask", { question: "Which?" }),
  ];
  const result = await spawn("ruled", steps, { own: ["src/**"] });
  expect(result).toMatchObject({ outcome: "blocked", question: "Which?", messages: ["Halfway"] });
  expect(result.violations).toEqual([expect.stringContaining("git push"), expect.stringContaining("a.txt")]);
  const allowed = await world.send("ruled", world.script(shell("echo x > a.txt")), { allow: ["a.txt"] });
  expect(allowed.changed_files).toEqual(["a.txt"]);
});

test("refusals keep their code, subject and ways out on the way here", async () => {
  const json = async (...args) => JSON.parse((await world.cli([...args, "--json"])).stdout);
  const path = "what is new.md";
  await spawn("coded", [write(path, "new\n")], { own: ["src/**"], verify: "exit 3" });
  const status = await json("status", "coded");
  expect(status).toMatchObject({
    code: "check_failed",
    refusals: [{ code: "denied_write", subject: path, ways_out: [{ action: "allow" }] }],
  });
  const allow = [status.refusals[0].ways_out[0].value];
  const again = await world.send("coded", world.script(write(path, "new\n")), { allow, verify: "true" });
  expect(again.changed_files).toEqual([path]);
  const unknown = ["spawn", "no", "Hi", "--model", "no-such-model"];
  const { code } = await json(...unknown);
  expect([code, (await json(...unknown, "--machine", "box")).code]).toEqual([expect.any(String), code]);
});

test("only the variables and ignored files that the config names leave this machine", async () => {
  configure(
    { send_env: ["SENT"], send_files: ["sent.local"] },
    { worktree_setup: "mkdir out && echo set up > out/log" },
  );
  world.write({ "sent.local": "travels\n", "kept.local": "stays-behind\n" });
  const caller = await world.connect({ env: { SENT: "variable", KEPT_TOKEN: "stays-behind" } });
  const initial_prompt = `stays-behind ${world.script(shell("echo $SENT $KEPT_TOKEN $(cat *.local out/log)"))}`;
  const result = await caller.call("spawn", { agent_id: "tight", machine: "box", initial_prompt });
  expect(result.changed_files).toBeUndefined();
  expect(lastResult()).toContain("variable travels set up");
  expect(Bun.spawnSync(["grep", "-rl", "stays-behind", box.home]).stdout.toString()).toBe("");
});

test("logins and files that hold a secret stay here, are named, and cannot be replaced from there", async () => {
  const token = "staysbehind0123456789";
  const key = `-----BEGIN PRIVATE KEY-----\n${token}c\n`;
  const secret = {
    ".netrc": `machine example.org login me password ${token}a\n`,
    ".npmrc": `//example.org/:_authToken=${token}b\n`,
    "deploy.pem": key,
    "deploy/.aws/credentials": `[default]\naws_secret_access_key = ${token}d\n`,
    "deploy/.kube/config": `token: ${token}e\n`,
    "large.log": `${"x".repeat(2 ** 20 - 10)}${token}f`,
    "notes.txt": `curl -u me:${token}b\n`,
  };
  const harmless = { "src/.npmrc": "//example.org/:_authToken=$NPM_TOKEN\n", "sent.txt": "travels0123456789\n" };
  world.write({ ...secret, ...harmless, "fixture.pem": key.replace(token, "tests") });
  world.git("add", ".netrc", "fixture.pem");
  using _ = { [Symbol.dispose]: () => world.git("reset", "-q") };
  configure({ send_env: ["SENT_TOKEN"] });
  const caller = await world.connect({ env: { KEPT_TOKEN: `${token}f`, SENT_TOKEN: "travels0123456789" } });
  const initial_prompt = world.script(shell("echo $(git ls-files); echo x | tee .npmrc a.txt"));
  const result = await caller.call("spawn", { agent_id: "logins", machine: "box", initial_prompt });
  expect(lastResult()).toContain(".gitignore a.txt fixture.pem old/c.txt sent.txt src/.npmrc src/b.txt");
  expect(result.warnings.join()).toContain(`Not sent to box, as secret or hidden: ${Object.keys(secret).join(", ")}.`);
  expect([result.changed_files, result.violations]).toEqual([["a.txt"], [expect.stringContaining(".npmrc")]]);
  const [project] = there("projects").map((name) => join(box.hosted, readdirSync(box.hosted)[0], "projects", name));
  const stored = Bun.spawnSync(["git", "cat-file", "--batch-all-objects", "--batch"], { cwd: project }).stdout;
  expect([stored.includes("travels0123456789"), stored.includes(token)]).toEqual([true, false]);

  configure({ send_files: ["/.npmrc"] });
  await spawn("named", [shell("wc -l .npmrc")]);
  expect(lastResult()).toContain("1 .npmrc");
});

test("a command goes as it is written, or is refused if its secret may not go", async () => {
  const token = "inacommand0123456789";
  const caller = await world.connect({ env: { API_TOKEN: token } });
  const verify = `test "$(printf %s ${token} | wc -c)" = ${token.length}`;
  const order = { agent_id: "exact", machine: "box", initial_prompt: "Hello" };
  const refused = (field) => new RegExp(`${field}: it holds a secret that may not go to box.*send_env`);
  await expect(caller.call("spawn", { ...order, verify })).rejects.toThrow(refused("verify"));
  configure({}, { worktree_setup: verify });
  await expect(caller.call("spawn", order)).rejects.toThrow(refused("worktree_setup"));
  configure();
  await caller.call("spawn", order);
  const again = { agent_id: "exact", message: "Again" };
  await expect(caller.call("send", { ...again, verify })).rejects.toThrow(refused("verify"));
  await expect(caller.call("send", { ...again, allow: [`echo ${token}`] })).rejects.toThrow(refused("allow"));
  configure({ send_env: ["API_TOKEN"] });
  expect(await caller.call("send", { ...again, verify })).toMatchObject({ checks: [{ exit_code: 0 }] });
});

test("the config's limits and later rules hold there", async () => {
  await spawn("limited", []);
  configure({}, { denylist: ["^touch "], silence_ms: 3000 });
  const result = await world.send("limited", world.script(shell("touch x"), hold()));
  expect(result).toMatchObject({ outcome: "timed_out", violations: [expect.stringContaining("touch x")] });
});

test("filtered files travel as their working content, and neither keys nor login files do", async () => {
  await using own = await startWorld({
    backends: [],
    files: { ".gitattributes": "secret.txt filter=git-crypt\n*.bin filter=lfs -text\n" },
  });
  await using other = await startBox(own);
  own.configure({ default_backend: "codex", machines: { box: { ssh: "box", send_files: ["*"] } } });
  own.git("lfs", "install", "--local");
  own.git("crypt", "init");
  own.write({ "secret.txt": "in the clear\n", "large.bin": "whole\n" });
  own.git("add", "-A");
  own.git("commit", "-qm", "Filtered");
  own.write({ "login.json": "stays-behind\n" });
  const caller = await own.connect({ env: { GOOGLE_APPLICATION_CREDENTIALS: join(own.project, "login.json") } });
  const initial_prompt = own.model.script(shell("echo $(cat secret.txt large.bin; ls); echo more >> secret.txt"));
  await caller.call("spawn", { agent_id: "filtered", machine: "box", initial_prompt });
  expect(own.model.requests.at(-1).results[0]).toContain("in the clear whole large.bin secret.txt");
  expect(Bun.spawnSync(["grep", "-rlP", "stays-behind|\\x00GITCRYPTKEY", other.home]).stdout.toString()).toBe("");
  await own.call("merge", { agent_id: "filtered" });
  expect(own.read("secret.txt")).toBe("in the clear\nmore\n");
});

test("what a server writes there between turns comes with the next, or at its removal, and nothing is stashed", async () => {
  const later = (name) => `until [ -e ${name}.local ]; do sleep 0.05; done; echo ${name} > ${name}.txt`;
  const release = async (name) => {
    const [tree] = new Bun.Glob("*/trees/*/a.txt").scanSync(box.hosted);
    writeFileSync(join(box.hosted, dirname(tree), `${name}.local`), "");
    await eventually(() => new Bun.Glob(`*/trees/*/${name}.txt`).scanSync(box.hosted).next().value);
  };
  await spawn("late", [shell(`(${later("late")}; ${later("last")}) >/dev/null 2>&1 &`)]);
  await release("late");
  expect((await world.send("late", world.script(shell("git stash -u")))).violations).toHaveLength(1);
  expect((await world.call("output", { agent_id: "late", format: "diff" })).diff).toContain("+late");
  await release("last");
  const { branch } = await world.call("stop", { agent_id: "late" });
  expect(world.git("show", "--format=", "--name-only", branch)).toBe("last.txt\nlate.txt");
});

test.each(["../x", "/x", "a//b", "a/.GIT/config", ".Claude/x", toPath(".g\u200cit/x"), "\u012e./x"])(
  "%j may not arrive",
  (path) => {
    expect([mayArrive(path), mayArrive(".github/x")]).toEqual([false, true]);
  },
);

test("what comes back cannot land in .git or .claude", async () => {
  const command = "mkdir -p .claude src/.git; echo x | tee .claude/settings.json src/.git/config fine.txt";
  const result = await spawn("free", [shell(command)], { sandbox: "full-access" });
  expect(result.changed_files).toEqual(["fine.txt"]);
  expect(result.violations.join()).toMatch(/Not fetched from box: .*\.claude\/settings\.json/);
  expect(existsSync(join(result.cwd, ".claude"))).toBe(false);
});

test("a second agent on the same repository sends only what changed", async () => {
  world.write({ "data.bin": crypto.getRandomValues(Buffer.alloc(500_000)) });
  const sentFor = async (name, more) => {
    const before = box.line.sent;
    await spawn(name, [], more);
    return box.line.sent - before;
  };
  expect(await sentFor("together", { each: ["x", "y", "z"] })).toBeWithin(500_000, 1_000_000);
  world.write({ "a.txt": "changed\n" });
  expect(await sentFor("second")).toBeLessThan(20_000);
});

test("code passes between machines with after, and any fills this machine first", async () => {
  await spawn("writer", [write("made.txt", "made there\n")]);
  await world.spawn("local", world.script(shell("cat made.txt > copy.txt")), { after: ["writer"] });
  await spawn("reader", [shell("cat copy.txt; git diff --stat deleg8/before HEAD")], { after: ["local"] });
  expect(lastResult()).toMatch(/made there.*2 files changed/s);

  configure({ max_running: 1 }, { max_running: 1 });
  const [held, both] = [Promise.withResolvers(), Promise.withResolvers()];
  let asked = 0;
  world.model.otherwise = () => {
    if (++asked === 2) both.resolve();
    return held.promise;
  };
  await world.spawn("spread", "Work on {item}", { each: ["x", "y", "z"], machine: "any", background: true });
  await both.promise;
  const rows = await Promise.all(["x", "y", "z"].map((item) => world.status(`spread-${item}`)));
  expect(rows.map(({ state, machine }) => [state, machine])).toEqual([
    ["running", undefined],
    ["running", "box"],
    ["queued", "any"],
  ]);
  world.model.otherwise = "done";
  held.resolve("done");
  await wait("spread");
  expect((await world.status("spread-z")).outcome).toBe("completed");
});

test("a message is steered into a turn there, and stop ends it", async () => {
  const [first, second] = [hold(), hold()];
  await spawn("steered", [shell("echo half > half.txt"), first, second], { background: true });
  await first.reached;
  await world.send("steered", "Use tabs", { mode: "steer", background: true });
  first.release(shell("true"));
  expect((await second.reached).text).toContain("Use tabs");
  expect((await world.call("stop", { agent_id: "steered", remove: false })).outcome).toBe("aborted");
  expect((await world.status("steered")).changed_files).toEqual(["half.txt"]);
  expect((await frames("steered")).filter(({ type }) => type === "steer")).toHaveLength(1);
});

const CUTS = {
  "the connection is cut": async () => box.line.cut({ down: true }),
  async "this daemon is killed"() {
    const pid = await world.daemonPid();
    box.line.cut({ down: true });
    process.kill(pid, "SIGKILL");
    await eventually(() => !isAlive(pid));
  },
  async "this daemon is stopped"() {
    await world.cli(["daemon", "stop", "--force"]);
    box.line.down = true;
  },
};
test.each(Object.keys(CUTS))("when %s, the turn goes on, and each frame arrives once", async (how) => {
  const [before, last] = [hold(), hold()];
  await spawn("cut", [shell("echo 1 >> log"), before, shell("echo 3 >> log"), last], { background: true });
  await before.reached;
  await CUTS[how]();
  before.release(shell("echo 2 >> log"));
  await last.reached;
  last.release("All done");
  expect((await world.status("cut")).activity).toStartWith("out of reach");
  box.line.down = false;
  const result = await wait("cut");
  expect(result).toMatchObject({ outcome: "completed", text: "All done", changed_files: ["log"] });
  const { cwd, usage } = await world.status("cut");
  expect([readFileSync(join(cwd, "log"), "utf8"), usage.input_tokens]).toEqual(["1\n2\n3\n", 400]);
  const calls = ["tool_call", "tool_result"];
  expect((await frames("cut")).map(({ type }) => type)).toEqual([
    "prompt",
    ...calls,
    ...calls,
    ...calls,
    "text",
    "end",
  ]);
});

test("a stop given while the machine is away is carried out when it returns, even after a crash", async () => {
  const never = hold();
  await spawn("away", [write("kept.txt", "kept\n"), never], { background: true });
  await never.reached;
  box.line.cut({ down: true });
  expect((await world.call("stop", { agent_id: "away" })).error).toMatch(
    /box cannot be reached.*removed when that is back/,
  );
  await CUTS["this daemon is killed"]();
  box.line.down = false;
  await eventually(async () => (await world.names()).length === 0);
  const [branch] = world.git("branch", "--list", "--format=%(refname:short)", "*away*").split("\n");
  expect(world.git("show", `${branch}:kept.txt`)).toBe("kept");
  await eventually(() => there("trees").length === 0);
});

test.each(["batch", "day"])("a machine that is cut off keeps to its share of a %s's budget", async (kind) => {
  const gate = hold();
  const steps = [gate, ...Array.from({ length: 30 }, () => shell("true"))];
  const budget = kind === "batch" ? { tokens: 1000 } : undefined;
  configure({}, { daily_budget: { tokens: 1e9 } });
  const { input_tokens = 0, output_tokens = 0 } = (await world.call("list")).usage_today ?? {};
  if (kind === "day") configure({}, { daily_budget: { tokens: input_tokens + output_tokens + 1000 } });
  await world.spawn("capped", world.script(...steps), { each: ["only"], machine: "box", budget, background: true });
  await gate.reached;
  box.line.cut({ down: true });
  gate.release(shell("true"));
  await eventually(() => world.model.requests.length >= 5);
  box.line.down = false;
  await wait("capped");
  const { outcome, usage } = await world.status("capped-only");
  expect(outcome).toBe("over_budget");
  expect(usage.input_tokens + usage.output_tokens).toBeLessThan(1220);
});

test("a fallback takes over there, and a loop there escalates", async () => {
  const step = ({ model }) =>
    ({ "gpt-6-sol": { status: 402, error: "Out of credit" }, "gpt-6-luna": shell("echo same") })[model] ?? "Solved.";
  const options = { fallback_model: ["luna 6"], escalate_model: "gpt-5.5" };
  const result = await spawn("stuck", Array(40).fill(step), options);
  expect(result).toMatchObject({ outcome: "completed", text: "Solved.", model: "gpt-5.5" });
  const notices = (await frames("stuck")).filter(({ type }) => type === "fallback").map(({ text }) => text);
  expect(notices).toEqual([expect.stringContaining("Out of credit"), expect.stringContaining("echo same")]);
});

test("what cannot work is refused with the cause and the way out", async () => {
  const refusal = (more) => world.refusal("spawn", { agent_id: "no", initial_prompt: "Hi", machine: "box", ...more });
  expect(await refusal({ machine: "bxo" })).toContain("Use box, any");
  expect(await refusal({ model: "no-such-model" })).toMatch(/On box: .*no-such-model/s);
  expect(await refusal({ escalate_model: "no such" })).toMatch(/On box: escalate_model: No model matches/);
  configure({}, { worktree_setup: "echo broken; exit 3" });
  expect(await refusal()).toMatch(/worktree_setup exited with code 3.*broken/s);
  configure({ ssh: "stranger" });
  expect(await refusal()).toMatch(/Host key verification failed.*cannot answer a prompt/);
  configure({ ssh: "-oProxyCommand=true" });
  expect(await refusal()).toContain("does not start with a dash");
  expect(await world.names()).toEqual([]);

  world.configure({});
  world.write({ ".claude/deleg8.local.md": "---\nmachines: { box: { ssh: box } }\n---\n" });
  world.git("add", "-f", ".claude");
  expect(await refusal()).toMatch(/tracked by git.*machines/);
  world.git("rm", "-qrf", ".claude");
});

test("doctor checks the machine, and uninstalling cleans it", async () => {
  const { checks } = JSON.parse((await world.cli(["doctor", "--json"])).stdout);
  expect(checks.find(({ name }) => name === "machine box")).toMatchObject({
    state: "ok",
    detail: expect.stringContaining("codex"),
  });
  await spawn("last", []);
  expect((await world.cli(["uninstall", "--yes"])).code).toBe(0);
  expect(readdirSync(box.hosted)).toEqual([]);
});
