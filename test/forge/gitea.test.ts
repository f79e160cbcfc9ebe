import { afterAll, afterEach, beforeAll, expect, setSystemTime, test } from "bun:test";
import { execFileSync } from "node:child_process";
import { shell, write } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";
import { following } from "./following.ts";
import { startGitea } from "./gitea.ts";

// Pull requests as a user reaches them: through the tools, with a real backend, real git and a real Gitea.

const SECRET = "sk-made-up-4f9a1c77e2b04d58a6";
const REPO = "/repos/me/project";
let world;
let gitea;
const sh = (script) =>
  execFileSync("bash", ["-ec", script], { cwd: world.project, env: world.env, encoding: "utf8", stdio: "pipe" }).trim();
const spawn = (agent_id, task, steps, more) =>
  world.call("spawn", {
    agent_id,
    initial_prompt: `${task}\n\n${world.model.script(...steps)}`,
    worktree: true,
    ...more,
  });
const send = (agent_id, ...steps) => world.call("send", { agent_id, message: world.model.script(...steps) });
const pr = (agent_id, more) => world.call("merge", { agent_id, pr: true, ...more });
const refusal = (agent_id, more) => world.refusal("merge", { agent_id, pr: true, ...more });
const pulls = () => gitea.api(`GET ${REPO}/pulls?state=all&limit=50`);
const pullAt = async ({ url }) => (await pulls()).find(({ html_url }) => html_url === url);
const remoteTip = (branch) => sh(`git ls-remote origin refs/heads/${branch} | cut -f1`);
const asColleague = (branch, script) =>
  sh(`rm -rf ../other; git clone -q -b ${branch} ${gitea.login("colleague")}/me/project.git -c credential.helper= ../other; cd ../other
    ${script}; git add -A; git -c user.name=Colleague commit -qm Theirs; git push -q; git rev-parse HEAD`);

beforeAll(async () => {
  const files = { "a.txt": "one\ntwo\nthree\nfour\nfive\n", ".gitignore": ".env\n" };
  [gitea, world] = await Promise.all([
    startGitea(),
    startWorld({ backends: ["codex"], config: { default_backend: "codex" }, files }),
  ]);
  await gitea.host(world);
  world.write({ ".env": `API_KEY=${SECRET}\n` });
});
afterEach(() => {
  setSystemTime();
  return world.call("stop", { all: true });
});
afterAll(() => Promise.all([world[Symbol.asyncDispose](), gitea[Symbol.asyncDispose]()]));

test("one pull request takes an agent's work, its later work and a colleague's push, until it is merged", async () => {
  const issue = await gitea.api(`POST ${REPO}/issues`, { title: "Stays open" });
  const reply = `I saw ${SECRET}.\r\`\`\`\nFixes #${issue.number}, @colleague <img src=x> [skip ci]\n\nSigned-off-by: x`;
  const peek = shell("cat ~/.git-credentials; echo url=$(git remote get-url origin) | git credential fill");
  await spawn("fixer", "Number the lines. Start with the first.", [shell("sed -i s/one/1/ a.txt"), peek, reply], {
    verify: "grep -q 1 a.txt",
  });
  world.write({ draft: "mine" });
  const first = await pr("fixer", { branch: "fix/löǵin" });
  expect(first).toMatchObject({ files: ["a.txt"], pr: { state: "open" }, commit: remoteTip("fix/löǵin") });
  const pull = await pullAt(first.pr);
  expect([pull.title, pull.base.ref]).toEqual(["Number the lines", "main"]);
  for (const part of ["Start with the first.", "[redacted API_KEY]", "passed: grep -q 1 a.txt"])
    expect(pull.body).toContain(part);
  const html = await (
    await fetch(`${gitea.site}/api/v1/markdown/raw`, {
      method: "POST",
      body: pull.body,
      headers: { authorization: `token ${gitea.tokens.me}` },
    })
  ).text();
  expect(html).toContain("@colleague &lt;img");
  expect(sh("git log -1 --format=%B fix/löǵin")).toMatch(
    /^Number the lines\n\nI saw \[redacted.*\(skip ci\).*\n\nAgent: fixer$/s,
  );
  expect(JSON.stringify(world.model.requests)).not.toContain(gitea.tokens.me);
  expect(await pr("fixer")).toMatchObject({ files: [], pr: first.pr });

  await gitea.api(`PATCH ${REPO}/pulls/${pull.number}`, { body: `A person's note.\r\n${pull.body}` });
  const theirs = asColleague("fix/löǵin", "sed -i s/five/5/ a.txt");
  await send("fixer", shell("sed -i s/two/2/ a.txt"), "Second reply.");
  expect(await refusal("fixer", { branch: "elsewhere" })).toContain(`while ${first.pr.url} is open`);
  expect((await world.cli(["merge", "fixer", "--pr"])).stderr).toContain(first.pr.url);
  expect(sh(`git rev-parse ${remoteTip("fix/löǵin")}^; git show fix/löǵin:a.txt`)).toBe(
    `${theirs}\n1\n2\nthree\nfour\n5`,
  );
  const { body } = await pullAt(first.pr);
  expect([/^A person's note.*Second reply/s.test(body), body.includes("I saw")]).toEqual([true, false]);
  expect((await pulls()).length).toBe(1);
  expect(sh("git status --short")).toBe("?? draft");

  await world.cli(["daemon", "stop", "--force"]);
  await eventually(() =>
    gitea.api(`POST ${REPO}/pulls/${pull.number}/merge`, { Do: "merge" }).then(
      () => true,
      () => false,
    ),
  );
  await eventually(async () => (await world.cli(["status", "fixer"])).stdout.includes(`${first.pr.url} (merged)`));
  expect((await world.call("list")).agents[0].pr.state).toBe("merged");
  expect(await refusal("fixer")).toContain("is merged");
  expect((await gitea.api(`GET ${REPO}/issues/${issue.number}`)).state).toBe("open");
  sh("rm draft; git pull -q");
});

test("the user's own commits, and a branch that deleg8 did not make, are never pushed", async () => {
  sh("git push -q origin main:release; git commit -q --allow-empty -m 'Private experiment'");
  await spawn("w", "Add b", [write("b", "b\n")]);
  expect(await refusal("w", { branch: "add-b" })).toContain(
    `${sh("git rev-parse --short=8 HEAD")} "Private experiment"`,
  );
  expect([remoteTip("add-b"), sh("git branch --list add-b")]).toEqual(["", ""]);
  sh("git reset -q HEAD^");
  expect(await refusal("w", { branch: "release" })).toContain("did not make");
  const { pr: opened } = await pr("w");
  expect((await pullAt(opened)).head.ref).toStartWith("deleg8/w-");
  await gitea.api(`PATCH ${REPO}/pulls/${(await pullAt(opened)).number}`, { state: "closed" });
  await eventually(async () => (await world.call("status", { agent_id: "w" })).pr.state === "closed");
});

test("each item gets a branch, but a changed workflow or a secret is pushed only for an agent that is named", async () => {
  const work = ({ prompt }) =>
    prompt.includes("Tidy ci")
      ? write(".gitea/workflows/ci.yml", "on: workflow_dispatch\njobs: {}\n")
      : write("tidy", prompt.includes("Tidy key") ? SECRET : "fine");
  world.model.otherwise = (request) => (request.results.length > 0 ? "done" : work(request));
  await world.call("spawn", {
    agent_id: "lint",
    each: ["src/a b.lock", "ci", "key"],
    initial_prompt: "Tidy {item}",
    worktree: true,
  });
  await world.call("wait", { agent_ids: ["lint"] });
  world.model.otherwise = "done";
  const how = { branch: "lint/{item}", message: "Lint {item}" };
  const { agents } = await pr("lint", how);
  const result = (name) => agents.find(({ agent_id }) => agent_id === name);
  expect(await pullAt(result("lint-src-a-b.lock").pr)).toMatchObject({
    title: "Lint src/a b.lock",
    head: { ref: "lint/src-a-b-lock" },
  });
  expect(result("lint-ci").error).toContain("changes what CI runs, in: .gitea/workflows/ci.yml");
  expect(result("lint-key").error).toContain("holds a known secret");
  await send("lint-key", write("tidy", "no more"));
  expect((await pr("lint", how)).agents.filter(({ error }) => error).length).toBe(2);
  expect([remoteTip("lint/ci"), remoteTip("lint/key")]).toEqual(["", ""]);
  await spawn("later", "Build on it", [write("later", "1")], { after: ["lint-ci"] });
  expect(await refusal("later")).toContain("the work of lint-ci changes what CI runs");
  expect((await pr("lint-ci", how)).pr.state).toBe("open");
  expect(sh(`git ls-tree -r --name-only ${remoteTip("lint/ci")}`)).toContain("workflows/ci.yml");
});

test("agents share a branch's pull request, a conflict names the other's commit, and commits are signed", async () => {
  sh(
    `ssh-keygen -qt ed25519 -N '' -f ../key; git config gpg.format ssh; git config user.signingKey "$PWD/../key"; git config commit.gpgSign yes`,
  );
  for (const [name, file] of [
    ["red", "colour"],
    ["blue", "colour"],
    ["green", "grass"],
  ])
    await spawn(name, `Paint it ${name}`, [write(file, name)]);
  const { agents } = await world.call("merge", { agent_ids: ["red", "blue", "green"], branch: "paint", pr: true });
  expect(agents[1].error).toContain(`conflicts with commit ${agents[0].commit.slice(0, 8)} of the agent red on paint`);
  expect(agents[2].pr).toEqual(agents[0].pr);
  expect((await pullAt(agents[0].pr)).body).toMatch(/Paint it red.*Paint it green/s);
  expect(sh("git config --unset commit.gpgSign; git cat-file commit paint")).toContain("BEGIN SSH SIGNATURE");
});

test("a branch that a colleague rewrote is built on, and never overwritten", async () => {
  await spawn("w", "Add c", [write("c", "c\n")]);
  await pr("w", { branch: "add-c" });
  asColleague("add-c", "git reset -q --soft HEAD^; git config remote.origin.push +refs/heads/add-c; echo x > x");
  await send("w", write("d", "d\n"));
  expect((await pr("w")).files).toEqual(["d"]);
  expect(sh(`git log --format=%s main..${remoteTip("add-c")}`)).toBe("Add c\nTheirs");
});

test("the poller tells once of a failed job with its log, a colleague's commit, a conflict and the close", async () => {
  const workflow = "on: pull_request\njobs:\n  test:\n    runs-on: here\n    steps:\n      - run: make\n";
  await spawn("w", "Add CI", [write(".gitea/workflows/test.yml", workflow), write("both", "agent\n")]);
  const { pr: opened, commit: head } = await pr("w", { branch: "followed" });
  const { number, base } = await pullAt(opened);
  const poll = following(world, [{ number, head }]);
  // Gitea takes a moment to notice, and each look uses up some of the allowance.
  const next = () =>
    eventually(async () => {
      setSystemTime(Date.now() + 20_000);
      return (await poll(number))[0];
    }, 600 * 20_000);
  expect(await poll(number)).toEqual([]);

  await gitea.failJob(REPO, ["make: starting", "make: *** no rule"]);
  expect(await next()).toMatchObject({
    kind: "check_failed",
    head,
    failsOnBase: false,
    log: "make: starting\nmake: *** no rule\n",
  });
  for (const commit of [base.sha, head])
    await gitea.api(`POST ${REPO}/statuses/${commit}`, {
      context: "lint",
      state: "failure",
      description: "2 problems",
    });
  expect(await next()).toMatchObject({ name: "lint", log: "2 problems", failsOnBase: true });
  const theirs = asColleague("followed", "echo x > theirs");
  expect(await next()).toEqual({ number, kind: "foreign_commits", head: theirs });
  const moved = asColleague("main", "echo colleague > both");
  expect(await next()).toEqual({ number, kind: "conflict", head: theirs, base: moved, files: ["both"] });
  expect(await poll(number)).toEqual([]);
  await gitea.api(`PATCH ${REPO}/pulls/${number}`, { state: "closed" });
  expect(await next()).toMatchObject({ kind: "closed" });
  sh("git pull -q");
});

test("with a fork to push to, the pull request goes to the repository that the branch follows", async () => {
  await gitea.api("POST /orgs", { username: "forks" });
  await gitea.api(`POST ${REPO}/forks`, { organization: "forks" });
  sh(`git remote add fork ${gitea.site}/forks/project.git; git config remote.pushDefault fork`);
  await spawn("w", "Add e", [write("e", "e\n")]);
  const { pr: opened } = await pr("w", { branch: "add-e" });
  sh("git config --unset remote.pushDefault");
  expect([(await pullAt(opened)).head.repo.full_name, remoteTip("add-e")]).toEqual(["forks/project", ""]);
});

test("the content of Git LFS files is uploaded with the branch", async () => {
  sh("git lfs install; git lfs track '*.bin'; git add -A; git commit -qm LFS; git push -q");
  await spawn("w", "Add data", [write("data.bin", "large\n")]);
  await pr("w", { branch: "data" });
  expect(sh(`git clone -q -b data ${gitea.site}/me/project.git ../lfs; cat ../lfs/data.bin`)).toBe("large");
});

test("with no login nothing is done, another forge gets only the push, and a config cannot ask for one", async () => {
  await spawn("w", "Add f", [write("f", "f\n")]);
  sh("git config --global --unset credential.helper");
  expect(await refusal("w", { branch: "add-f" })).toMatch(/could not read Username|no login/);
  sh("git clone -q --bare . ../bare.git; git remote set-url origin ../bare.git");
  const result = await pr("w", { branch: "add-f" });
  expect([result.pr, result.note, remoteTip("add-f")]).toEqual([
    undefined,
    expect.stringContaining("add-f is pushed to origin"),
    result.commit,
  ]);
  await send("w", write("g", "g\n"));
  expect((await pr("w")).commit).toBe(remoteTip("add-f"));

  for (const asks of ["pr: true", "merge: { pr: true }"]) {
    world.write({ ".claude/deleg8.local.md": `---\n${asks}\n---\n` });
    sh("git add -f .claude");
    expect(await world.refusal("spawn", { agent_id: "x", initial_prompt: "Go" })).toContain("deleg8.local.md");
  }
});
