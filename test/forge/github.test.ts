import { afterAll, afterEach, beforeAll, expect, setSystemTime, test } from "bun:test";
import { readFileSync } from "node:fs";
import { Account } from "../../registry/forge/account.ts";
import { apiAt } from "../../registry/forge/forge.ts";
import { addressOf, loginFor } from "../../registry/forge/login.ts";
import { remoteGit } from "../../registry/forge/remote.ts";
import { write } from "../support/model/server.ts";
import { writeFiles } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";
import { following } from "./following.ts";
import { startGitHub } from "./github.ts";

// What only GitHub has, with the real `gh` keeping the login.

const HOUR = 3_600_000;
let world;
let github;
let head;
const trusting = (url, init) => fetch(url, { ...init, tls: { ca: readFileSync(github.cert) } });
const pass = (ms) => setSystemTime(Date.now() + ms);
const spawn = (agent_id) =>
  world.call("spawn", { agent_id, initial_prompt: world.model.script(write(agent_id, "1")), worktree: true });
const addPull = (fields) => ({
  number: github.pulls.push({
    number: github.pulls.length + 1,
    state: "open",
    head: "x",
    base: "main",
    created_at: "",
    headSha: head,
    baseSha: "ba5e",
    ...fields,
  }),
  head,
});

beforeAll(async () => {
  world = await startWorld({ backends: ["codex"], config: { default_backend: "codex" } });
  github = startGitHub(world);
  head = world.git("rev-parse", "HEAD");
  const { host, token } = github;
  writeFiles(world.env.HOME, {
    ".config/gh/config.yml": 'version: "1"\n',
    ".config/gh/hosts.yml": `"${host}":\n  user: me\n  oauth_token: ${token}\n  users:\n    me:\n      oauth_token: ${token}\n`,
  });
  Object.assign(world.env, {
    GH_TOKEN: "for-another-host-1",
    GH_ENTERPRISE_TOKEN: "for-another-host-2",
    GH_NO_UPDATE_NOTIFIER: "1",
    DO_NOT_TRACK: "1",
  });
});
afterEach(async () => {
  setSystemTime();
  await world.call("stop", { all: true });
  Object.assign(github, { pulls: [], requests: [], checkRuns: {}, before() {}, after() {} });
  expect([...new Set(github.faults.splice(0))]).toEqual([]);
});
afterAll(async () => {
  await world[Symbol.asyncDispose]();
  github[Symbol.dispose]();
});

test("a daemon that dies as the pull request is opened never opens a second, with the login of that host alone", async () => {
  await spawn("one");
  const pid = await world.daemonPid();
  github.after = ({ method }) => void (method === "POST" && process.kill(pid, "SIGKILL"));
  const { pr } = await world.call("merge", { agent_id: "one", pr: true });
  expect([pr, github.pulls.length]).toEqual([{ url: `${github.site}/me/project/pull/1`, state: "open" }, 1]);
  expect(await world.daemonPid()).not.toBe(pid);
  await world.call("send", { agent_id: "one", message: world.model.script(write("more", "2"), "Added more.") });
  github.isDown = true;
  expect(await world.refusal("merge", { agent_id: "one", pr: true })).toContain("did not answer");
  github.isDown = false;
  await world.call("merge", { agent_id: "one", pr: true });
  expect(github.pulls).toMatchObject([{ body: expect.stringContaining("Added more.") }]);
  expect(new Set(github.requests.map(({ authorization }) => authorization))).toEqual(
    new Set([null, `Bearer ${github.token}`]),
  );
});

test("a pull request whose answer was lost is not opened again, even once someone has closed it", async () => {
  await spawn("two");
  github.after = ({ method }) => (method === "POST" ? new Response("Bad gateway", { status: 502 }) : undefined);
  expect(await world.refusal("merge", { agent_id: "two", pr: true })).toMatch(
    /is pushed to origin.*502.*safe to repeat/,
  );
  github.pulls[0].state = "closed";
  expect(await world.refusal("merge", { agent_id: "two", pr: true })).toContain("is closed");
  expect(github.pulls.length).toBe(1);
});

test("a failed check is told once, with the end of its log, and whether the base fails too", async () => {
  const poll = following(world, [addPull()], trusting);
  const passing = Array.from({ length: 60 }, (_, at) => ({ name: `part ${at}`, conclusion: "success" }));
  const output = { title: "Lint", summary: "2 problems", text: null, annotations_count: 0, annotations_url: "" };
  github.checkRuns[head] = [
    ...passing,
    { id: 7, name: "test", conclusion: "failure" },
    { name: "lint", conclusion: "failure", app: "linter", output },
  ];
  github.checkRuns.ba5e = [{ name: "lint", status: "in_progress", conclusion: null }];
  const lines = [
    ...Array(100_000).fill("ok"),
    `\x1b[31mgot ${github.token}\x1b[0m`,
    "##[error]Exit code 1.",
    "Post job cleanup.",
  ];
  github.logs[7] = lines.map((line) => `2026-01-01T00:00:00.0000000Z ${line}\n`).join("");

  const [first, ...rest] = await poll(1);
  expect([first, rest]).toMatchObject([{ kind: "check_failed", name: "test", head, failsOnBase: false }, []]);
  expect(first.log).toEndWith("ok\ngot [redacted forge login]\n##[error]Exit code 1.");
  expect(first.log.length).toBe(6000);
  expect(github.logRequests.map((headers) => headers.get("authorization"))).toEqual([null]);
  github.checkRuns.ba5e = [{ name: "lint", conclusion: "failure" }];
  expect(await poll(1)).toMatchObject([{ name: "lint", log: "Lint\n2 problems", failsOnBase: true }]);
  expect(await poll(1)).toEqual([]);
  Object.assign(github.pulls[0], { state: "closed", merged_at: new Date().toISOString() });
  expect(await poll(1)).toMatchObject([{ kind: "merged" }]);
});

test("100 pull requests that never stop changing take under a fifth of an hour's allowance, and quiet ones none", async () => {
  const poll = following(
    world,
    Array.from({ length: 100 }, () => addPull()),
    trusting,
  );
  const counted = () =>
    github.requests.splice(0).filter(({ authorization, status }) => authorization && status !== 304).length;
  const seen = new Set();
  github.before = ({ url, headers }) => {
    seen.add(/pulls\/(\d+)/.exec(url)?.[1] ?? "1");
    headers.delete("if-none-match");
  };
  pass(HOUR);
  for (let minute = 0; minute <= 60; minute++, pass(60_000)) await poll();
  expect(counted()).toBeWithin(900, 1000);
  expect(seen.size).toBe(100);

  github.before = () => {};
  await poll();
  expect([github.requests.filter(({ status }) => status === 304).length, counted()]).toEqual([300, 0]);
});

test("a rate limit's answer is waited out, or else refused with its end, and stops the polling", async () => {
  addPull();
  const account = new Account(`${github.site}/api/v3`, `Bearer ${github.token}`, trusting);
  const read = () => account.read("/repos/me/project/pulls/1", {});
  const limited = (headers) => Response.json({ message: "You have exceeded a rate limit." }, { status: 403, headers });
  github.before = () => (github.requests.length === 1 ? limited({ "retry-after": "1" }) : undefined);
  expect(await read()).toMatchObject({ number: 1 });
  expect(github.requests[1].at - github.requests[0].at).toBeGreaterThanOrEqual(990);
  github.before = () =>
    limited({ "x-ratelimit-remaining": "0", "x-ratelimit-reset": `${Math.round(Date.now() / 1000) + 1800}` });
  for (const _ of [1, 2]) await expect(read()).rejects.toThrow("Try again in 30 min");
  expect([github.requests.length, account.mayPoll]).toEqual([3, false]);
});

test("content is created a second apart, and 500 times an hour at most", async () => {
  addPull();
  const account = new Account(`${github.site}/api/v3`, `Bearer ${github.token}`, trusting);
  const change = () => account.write("PATCH /repos/me/project/pulls/1", { body: "text" });
  await Promise.all([change(), change()]);
  expect(github.requests[1].at - github.requests[0].at).toBeGreaterThanOrEqual(990);
  while (github.requests.length < 500) await Promise.try(pass, 1000).then(change);
  await expect(change()).rejects.toThrow("rate limit is used up");
  pass(HOUR);
  await change();
  expect(github.requests.length).toBe(501);
});

test("the forge comes from the remote in each of its spellings, and a variable's token counts for its host alone", async () => {
  const address = { site: "https://github.com", owner: "me", repo: "a.b" };
  for (const url of [
    "git@github.com:me/a.b.git",
    "ssh://git@ssh.github.com:443/me/a.b",
    "https://x:y@GitHub.com/me/a.b.git/",
  ])
    expect(await addressOf(url, world.env)).toEqual(address);
  expect((await addressOf("https://example.invalid:8443/git/me/a.b", world.env)).site).toBe(
    "https://example.invalid:8443/git",
  );
  for (const url of ["/srv/me/a.git", "../me/a", "file:///srv/me/a"])
    expect(await addressOf(url, world.env)).toBeUndefined();
  // Neither is asked anything.
  expect(await apiAt("https://github.com")).toEqual({ kind: "github", url: "https://api.github.com" });
  expect(await apiAt("https://acme.ghe.com")).toEqual({ kind: "github", url: "https://api.acme.ghe.com" });

  const login = (site, more) =>
    loginFor(remoteGit(world.project, world.env), "", { ...address, site }, { ...world.env, ...more });
  expect(await login("https://github.com")).toEqual({ password: "for-another-host-1" });
  expect(await login("https://example.invalid")).toBeUndefined();
  expect(await login("https://example.invalid", { GH_HOST: "example.invalid" })).toEqual({
    password: "for-another-host-2",
  });
  expect(await login(`http://${github.host}`)).toBeUndefined();
});
