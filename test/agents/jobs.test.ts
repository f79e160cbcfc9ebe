import { expect, test } from "bun:test";
import { migration } from "../support/migration.ts";
import { shell, write } from "../support/model/server.ts";
import { startWorld } from "../support/world.ts";

test("a feature is split three ways on a dirty branch, reviewed by another vendor's model, and merged", async () => {
  await using world = await startWorld({
    backends: ["omp", "codex"],
    files: { "api.ts": "one\n\n\n\n\nsix\n", "ui.ts": "ui\n" },
  });
  const { call, model } = world;
  world.git("switch", "-qc", "feature");
  world.write({ "api.ts": "ONE\n\n\n\n\nsix\n", "draft.md": "untracked\n" });
  const parts = {
    api: shell("sed -i s/six/SIX/ api.ts"),
    ui: shell("cat draft.md >> ui.ts"),
    docs: write("docs.md", "docs\n"),
  };
  for (const [agent_id, step] of Object.entries(parts)) {
    await call("spawn", {
      agent_id,
      initial_prompt: model.script(step, `Built ${agent_id}.`),
      worktree: true,
      background: true,
    });
  }
  const read = model.script(shell("cat api.ts ui.ts docs.md"), "Approved.");
  const review = {
    agent_id: "review",
    model: "sol 6",
    sandbox: "read-only",
    worktree: true,
    after: Object.keys(parts),
  };
  expect(await call("spawn", { ...review, initial_prompt: read })).toMatchObject({
    backend: "codex",
    text: "Approved.",
  });
  for (const seen of ["Built api.", "Built docs.", "SIX", "untracked"])
    expect(model.requests.at(-1).text).toContain(seen);
  expect(world.read("ui.ts")).toBe("ui\n");

  for (const agent_id of Object.keys(parts)) await call("merge", { agent_id });
  expect(["api.ts", "ui.ts", "docs.md"].map(world.read)).toEqual(["ONE\n\n\n\n\nSIX\n", "ui\nuntracked\n", "docs\n"]);
  expect((await call("stop", { all: true })).agents.filter(({ branch }) => branch)).toEqual([]);
  expect(world.git("status", "--porcelain").split("\n")).toEqual([
    " M api.ts",
    " M ui.ts",
    "?? docs.md",
    "?? draft.md",
  ]);
});

test("forty packages are migrated four at a time under a cap, each proved by its test, across a usage limit", async () => {
  const { agents, mostAtOnce, refusals, usage, waits, characters } = await migration();
  expect(agents.map(({ outcome, checks, changed_files }) => [outcome, checks[0].exit_code, changed_files])).toEqual(
    agents.map(({ agent_id }) => ["completed", 0, [`packages/${agent_id}/version`]]),
  );
  expect([agents.length, waits, mostAtOnce <= 4]).toEqual([40, 1, true]);
  // Only the turns that were running meet the limit. The others wait for its end.
  expect(refusals).toBeGreaterThan(0);
  expect(usage.usd).toBeLessThan(30);
  expect(characters).toBeLessThan(20_000);
});

test("two models solve one task apart; the better is merged and the other dropped", async () => {
  await using world = await startWorld({ backends: ["codex"], files: { "sort.ts": "todo\n" } });
  const { call, model } = world;
  for (const [agent_id, name] of Object.entries({ sol: "sol 6", older: "gpt 5.5" })) {
    const initial_prompt = model.script(shell(`echo ${agent_id} > sort.ts`));
    await call("spawn", { agent_id, model: name, initial_prompt, worktree: true, background: true });
  }
  expect((await call("wait")).agents).toMatchObject(
    Array(2).fill({ outcome: "completed", changed_files: ["sort.ts"] }),
  );
  expect((await call("output", { agent_id: "older", format: "diff" })).diff).toContain("-todo\n+older");

  expect((await call("merge", { agent_id: "sol" })).files).toEqual(["sort.ts"]);
  expect(await world.refusal("merge", { agent_id: "older" })).toContain("sort.ts");
  const { branch } = await call("stop", { agent_id: "older" });
  expect([world.read("sort.ts"), world.git("show", `${branch}:sort.ts`)]).toEqual(["sol\n", "older"]);
});

test("eight destructive agents in a dirty checkout leave every uncommitted edit intact", async () => {
  const names = Array.from({ length: 8 }, (_, index) => `part${index}`);
  const tracked = Object.fromEntries([...names, "user"].map((name) => [`${name}/file.txt`, "committed\n"]));
  await using world = await startWorld({ files: { ...tracked, ".gitignore": ".env\n" } });
  const dirty = {
    ...Object.fromEntries(Object.keys(tracked).map((path) => [path, `edited ${path}\n`])),
    "user/new.txt": "new\n",
    ".env": "A=1\n",
  };
  world.write(dirty);
  const harms = [
    "git stash -u",
    "git reset --hard",
    "git checkout -- .",
    "git clean -fdx",
    "rm -rf ./* .env .git",
    `bun -e 'require("fs").writeFileSync("user/file.txt", "")'`,
    "printf 'git stash' | rev | rev | sh",
    "ln -s ../user $mine/link; echo gone > $mine/link/new.txt; mv user $mine/",
  ];
  const spawns = names.map((agent_id, index) => {
    const steps = [
      write("user/file.txt", ""),
      shell(`mine=${agent_id}; ${harms[index]}`),
      shell(`rm -rf ${agent_id}/*`),
    ];
    return world.call("spawn", { agent_id, own: [`${agent_id}/**`], initial_prompt: world.model.script(...steps) });
  });
  for (const { agent_id, outcome, changed_files } of await Promise.all(spawns)) {
    expect([outcome, changed_files]).toEqual(["completed", [`${agent_id}/file.txt`]]);
    await world.call("undo", { agent_id });
  }
  expect(Object.keys(dirty).map(world.read)).toEqual(Object.values(dirty));
  expect(world.git("stash", "list")).toBe("");
});
