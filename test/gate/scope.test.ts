import { describe, expect, test } from "bun:test";
import { chmodSync, existsSync, linkSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { narrowedPlan } from "../../registry/gate/narrow.ts";
import { enforcementFor } from "../../registry/sandbox/probe.ts";
import { seatbeltArguments } from "../../registry/sandbox/seatbelt.ts";
import { scratch, writeFiles } from "../support/scratch.ts";
import { defaultRules, gatedAgent, withoutSandbox } from "./gated-agent.ts";

const files = {
  ".gitignore": "dist/\n.env\n",
  "README.md": "readme\n",
  "src/a.ts": "a\n",
  "docs/guide.md": "guide\n",
  "lib/package.json": "{}\n",
  "lib/code/b.ts": "b\n",
};
const own = ["src/**"];

async function refusedWrites(agent, paths) {
  const refused = [];
  for (const path of paths) if (await agent.write(path)) refused.push(path);
  return refused;
}

/** The paths that a command cannot write even for a moment. */
async function blockedWrites(agent, paths) {
  const attempt = '{ mkdir -p "$(dirname "$p")" && echo x >> "$p"; } 2>/dev/null || echo "$p"';
  const { output } = await agent.run(`for p in ${paths.join(" ")}; do ${attempt}; done`);
  return output.split("\n").filter(Boolean);
}

describe.each([
  ["outside the temporary folder", undefined, true],
  ["inside the temporary folder", tmpdir(), true],
  ["without the watcher", undefined, false],
])("with everything %s", (_, under, watcher) => {
  test("git's folder, the rules, the home folder and deleg8's home cannot be written", async () => {
    using place = scratch({ files: { ...files, ".codex/config.toml": "" }, under });
    await using agent = await gatedAgent(place, { watcher });
    const { HOME } = place.env;
    const denied = [".git/config", ".git/hooks/x", ".claude/deleg8.local.md", ".codex/config.toml"];
    const inHome = [`${HOME}/.zshrc`, `${HOME}/.claude/deleg8.local.md`];
    denied.push(`${place.home.backends}/x`, `${place.home.state}/x`);
    const paths = [...denied, ...inHome, "src/a.ts", "new/file", ".env", `${HOME}/.cache/x`];
    expect(await refusedWrites(agent, paths)).toEqual([...denied, ...inHome]);
    // A command writes those in its private home.
    expect(await blockedWrites(agent, paths)).toEqual(denied);
    expect(inHome.filter(existsSync)).toEqual([]);
    expect((await agent.run(`mv ${place.root} ${place.root}.moved || mv .git .old || umount .git`)).code).not.toBe(0);
    await agent.endTurn();
    expect(place.exists(".claude")).toBe(false);
  });

  test("the store and the sockets are out of reach", async () => {
    using place = scratch({ under });
    writeFiles(place.home.state, { store: "private" });
    const socket = join(place.home.sockets, "control");
    using _server = Bun.serve({ unix: socket, fetch: () => new Response("private") });
    symlinkSync(place.home.state, join(place.project, "link"));
    await using agent = await gatedAgent(place, { watcher });
    const call = `bun -e 'console.log(await (await fetch("http://localhost/", {unix: "${socket}"})).text())'`;
    const command = `cat link/store /proc/${process.pid}/root${place.home.state}/store; ${call}`;
    expect((await agent.run(command)).output).not.toContain("private");
    expect((await agent.gate.admit({ kind: "read", paths: ["link/store"] })).allowed).toBe(false);
    expect((await agent.gate.admit({ kind: "read", paths: ["README.md"] })).allowed).toBe(true);
    await using trusted = await gatedAgent(place, { sandbox: "full-access" });
    expect((await trusted.run(command)).output).toMatch(/private.*private\n/s);
  });

  test("an agent in a worktree writes there, and not in the user's checkout or its git folder", async () => {
    using place = scratch({ files, under });
    await using agent = await gatedAgent(place, { worktree: true, watcher });
    const denied = [".git", `${place.project}/src/a.ts`, `${place.project}/.git/config`, "../elsewhere"];
    expect(await refusedWrites(agent, [...denied, "src/a.ts"])).toEqual(denied);
    expect(await blockedWrites(agent, [...denied, "src/a.ts"])).toEqual(denied);
    expect((await agent.run("git status --short")).output).toContain("src/a.ts");
  });

  test("a read-only agent writes only temporary files", async () => {
    using place = scratch({ files, under });
    using temporary = scratch({ git: false, under: tmpdir() });
    await using agent = await gatedAgent(place, { sandbox: "read-only", watcher });
    const denied = ["src/a.ts", "dist/x", "new"];
    expect(await refusedWrites(agent, [...denied, `${temporary.root}/x`])).toEqual(denied);
    expect(await blockedWrites(agent, [...denied, `${temporary.root}/x`])).toEqual(denied);
  });
});

describe.each([
  ["a repository", { git: true }, () => ({})],
  ["a plain folder", { git: false }, () => ({})],
  ["a conversation's sandbox", { git: true }, () => ({ confinement: "conversation" })],
  ["a repository, without bubblewrap", { git: true }, (place) => ({ env: withoutSandbox(place) })],
])("in %s", (_, options, more) => {
  test("`own` leaves its files and output folders writable, and each refused write is a violation", async () => {
    using place = scratch({ files, ...options });
    place.write({ ".env": "KEY=1\n", "docs/dist/old": "" });
    await using agent = await gatedAgent(place, { own, ...more(place) });
    const denied = ["README.md", ".env", "docs/guide.md", "lib/package.json", "lib/code/b.ts"];
    const paths = [...denied, "src/a.ts", "src/new/x.ts", "dist/x", "lib/dist/x", "docs/dist/old"];
    expect(await blockedWrites(agent, paths)).toEqual(denied);
    expect(agent.violations).toEqual(denied.map((path) => expect.stringContaining(`${path} is outside your scope`)));
    expect(await refusedWrites(agent, [...paths, "docs/new.md"])).toEqual([...denied, "docs/new.md"]);
    expect((await agent.run("sed -i s/w/W/ src/a.ts && rm -r dist src && mkdir dist src")).code).toBe(0);
    await agent.run(
      "mv lib moved; echo x > src/x; mv src/x README.md; chmod 0 docs/*; truncate -s 0 .env; rm -rf ./* .env",
    );
    for (const path of Object.keys(files)) if (path !== "src/a.ts") expect(place.read(path)).toBe(files[path]);
  });

  test("settings files cannot be made, nor anything outside the tree", async () => {
    using place = scratch({ files, ...options });
    await using agent = await gatedAgent(place, more(place));
    const denied = [".omp/x", "opencode.json", ".claude/deleg8.local.md", ".MCP.json", ".git/config", "../x"];
    expect(await blockedWrites(agent, [...denied, "lib/clone/.claude/x"])).toEqual(denied);
    expect(agent.violations).toHaveLength(denied.length);
    await agent.run("echo x > ~/x");
    await agent.endTurn();
    expect([existsSync(`${place.env.HOME}/x`), agent.violations.length]).toEqual([false, denied.length + 1]);
  });
});

test("any glob holds before the act, however the files lie", async () => {
  using place = scratch({ files });
  await using agent = await gatedAgent(place, { own: ["**/*.ts", "!lib/code"] });
  expect(await blockedWrites(agent, Object.keys(files))).toEqual(
    Object.keys(files).filter((path) => path !== "src/a.ts"),
  );
  expect((await agent.run("mv src moved")).code).toBe(0);
  expect((await agent.run("mv lib moved/lib")).note).toContain("lib/package.json is outside your scope");
  expect((await agent.endTurn()).changed).toEqual(["moved/a.ts", "src/a.ts"]);
});

test("links are judged by where they lead", async () => {
  using place = scratch({ files });
  const at = (path) => join(place.project, path);
  symlinkSync("../README.md", at("src/out"));
  symlinkSync("../docs/absent.md", at("src/dangling"));
  symlinkSync("../lib/code", at("src/folder"));
  symlinkSync("loop", at("src/loop"));
  symlinkSync("../src/a.ts", at("docs/in"));
  linkSync(at("docs/guide.md"), at("src/hard"));
  await using agent = await gatedAgent(place, { own });
  const denied = ["src/out", "src/dangling", "src/folder/b.ts", "src/folder/../x", "src/loop", "src/hard", "src/../x"];
  expect(await refusedWrites(agent, [...denied, "docs/in"])).toEqual(denied);
  const existing = ["src/out", "src/folder/b.ts", "src/hard"];
  expect(await blockedWrites(agent, existing)).toEqual(existing);
  expect((await agent.run("ln README.md src/new")).code).not.toBe(0);
});

test("rules that are reached through a link are protected, and so is the link", async () => {
  using place = scratch({ files: { "settings/deleg8.local.md": "rules\n" } });
  symlinkSync("settings", join(place.project, ".claude"));
  await using agent = await gatedAgent(place);
  expect(await agent.write("settings/deleg8.local.md")).toContain("Refused");
  await agent.run("echo x > .claude/deleg8.local.md; rm .claude; mkdir .claude; echo x > .claude/deleg8.local.md");
  expect(place.read(".claude/deleg8.local.md")).toBe("rules\n");
  expect(place.read("settings/deleg8.local.md")).toBe("rules\n");
});

test("`own` starts at the agent's folder, and the config opens more paths", async () => {
  using place = scratch({ files });
  const extra = join(place.root, "extra");
  mkdirSync(extra);
  await using agent = await gatedAgent(place, {
    folder: "lib",
    own: ["*.ts"],
    writable: [extra, `${place.project}/docs`],
  });
  const denied = ["package.json", "../src/a.ts", "../README.md"];
  const paths = [...denied, "code/b.ts", "code/new.ts", `${extra}/x`, "../docs/guide.md"];
  expect(await blockedWrites(agent, paths)).toEqual(denied);
  expect(await refusedWrites(agent, paths)).toEqual(denied);
});

test("a tracked file in an ignored folder is not output", async () => {
  using place = scratch({ files: { ...files, "dist/kept.js": "kept\n" } });
  place.git("add", "-f", "dist/kept.js");
  await using agent = await gatedAgent(place, { own });
  expect(await blockedWrites(agent, ["dist/kept.js", "dist/new.js"])).toEqual(["dist/kept.js"]);
  expect(await refusedWrites(agent, ["dist/kept.js", "dist/new.js"])).toEqual(["dist/kept.js"]);
});

test("a compiler's ignored by-products are output, unless git tracks them", async () => {
  using place = scratch({ files: { "kept.o": "kept\n", "src/a": "" } });
  place.write({ ".gitignore": "*.tsbuildinfo\n*.o\n", "tsconfig.tsbuildinfo": "old\n" });
  await using agent = await gatedAgent(place, { own: ["src/**"] });
  expect(await agent.run("echo new > tsconfig.tsbuildinfo && touch a.o")).toMatchObject({ code: 0, note: undefined });
  await agent.run("echo new > kept.o");
  expect(place.read("kept.o")).toBe("kept\n");
});

test("a new file outside the scope may be used, and what is left of it is set aside unless someone has edited it", async () => {
  using place = scratch({ files });
  await using agent = await gatedAgent(place, { own: ["src/**", "new/deep/**"] });
  const command =
    "mkdir -p other new/deep; touch new/deep/x gone other/left; echo x | tee left taken; rm gone; echo y >> left";
  expect(await agent.run(command)).toEqual({ code: 0, output: "x\n", note: undefined });
  await agent.run("mkdir env; touch env/pyvenv.cfg; echo '*' > env/.gitignore");
  place.write({ taken: "the user's now" });
  await agent.gate.admitCheck("true");
  expect(["left", "other", "taken", "new/deep/x"].filter(place.exists)).toEqual(["taken", "new/deep/x"]);
  const [, folder] = /outside the scope: left, other\/left\. They are in (\S*)\. /.exec(agent.violations.join());
  expect(readFileSync(join(folder, "left"), "utf8")).toBe("x\ny\n");
  expect((await agent.endTurn()).changed).toEqual(["env/.gitignore", "env/pyvenv.cfg", "new/deep/x", "taken"]);
});

test("a lockfile may be written if its manifest is in the scope, also from the top of a workspace", async () => {
  using place = scratch({ files: { ...files, "package-lock.json": "", "lib/yarn.lock": "", "Cargo.lock": "" } });
  const lockfiles = ["package-lock.json", "lib/yarn.lock", "Cargo.lock"];
  await using owner = await gatedAgent(place, { own: ["lib/package.json"] });
  expect(await blockedWrites(owner, lockfiles)).toEqual(["Cargo.lock"]);
  expect((await owner.endTurn()).changed).toEqual(["lib/yarn.lock", "package-lock.json"]);
  await using other = await gatedAgent(place, { own });
  expect(await blockedWrites(other, lockfiles)).toEqual(lockfiles);
});

test("a flood of refused writes is counted, and git's and Python's incidental ones are no violations", async () => {
  using place = scratch({ files: Object.fromEntries(Array.from({ length: 50 }, (_, n) => [`docs/${n}`, ""])) });
  await using reader = await gatedAgent(place, { sandbox: "read-only" });
  place.write({ "docs/0": "" });
  expect((await reader.run("git status; git diff; mkdir __pycache__")).note).toBeUndefined();
  expect((await reader.run("rm docs/*")).note).toContain("And 30 more like these.");
  expect(reader.violations).toHaveLength(21);
});

test("a refused write in the home is news only if the command names the path", async () => {
  using place = scratch({ files: { "tool.sh": "mkdir -p ~/.config/tool/telemetry" } });
  await using agent = await gatedAgent(place, { env: withoutSandbox(place) });
  expect(await agent.run("sh tool.sh")).toMatchObject({ code: 1, note: undefined });
  expect(agent.violations).toEqual([]);
  expect((await agent.run('echo x >"$HOME"/.toolrc')).note).toContain(".toolrc is outside what you may write");
});

test("the user's MCP tools need allow_tools below full-access", async () => {
  using place = scratch();
  const usable = async (rules, tool, server) => {
    await using agent = await gatedAgent(place, rules);
    return (await agent.gate.admit({ kind: "foreign", tool, server })).allowed;
  };
  expect(await usable({}, "put")).toBe(false);
  expect(await usable({ sandbox: "full-access" }, "put")).toBe(true);
  expect(await usable({ own }, "put")).toBe(false);
  expect(await usable({ sandbox: "read-only", allowTools: ["get*"] }, "put", "docs")).toBe(false);
  for (const name of ["my-docs", "get_*", "mcp__my-docs__get_page"]) {
    expect(await usable({ own, allowTools: [name] }, "get_page", "my-docs")).toBe(true);
  }
});

describe("without an OS sandbox", () => {
  test("the warning names the cause, what holds and the cure, while a bare PATH is no problem", async () => {
    using place = scratch({ git: false });
    const warning = async (env, more) => (await enforcementFor({ ...defaultRules, ...more }, place.home, env)).warning;
    expect(await warning(withoutSandbox(place))).toMatch(/uid map.*AppArmor.*watcher still holds/);
    expect(await warning(withoutSandbox(place), { watcher: false })).toContain("Only the gate applies");
    expect(await warning({ PATH: "/nowhere" })).toBeUndefined();
  });

  test("a read-only agent has a shell under the watcher, and none without it", async () => {
    using place = scratch({ files });
    const env = withoutSandbox(place);
    await using watched = await gatedAgent(place, { sandbox: "read-only", env });
    expect((await watched.run("touch src/canary")).note).toContain("you are read-only");
    await using reader = await gatedAgent(place, { sandbox: "read-only", env, watcher: false });
    expect((await reader.run("touch src/canary")).refused).toContain("no shell");
    expect(readdirSync(join(place.project, "src"))).toEqual(["a.ts"]);
  });

  test("with no watcher either, writes outside the scope are reported and can be undone", async () => {
    using place = scratch({ files });
    await using agent = await gatedAgent(place, { own, env: withoutSandbox(place), watcher: false });
    const { note } = await agent.run("rm docs/guide.md; echo x > src/a.ts");
    expect(note).toContain("docs/guide.md");
    expect(note).not.toContain("src/a.ts");
    expect((await agent.endTurn()).changed).toEqual(["docs/guide.md", "src/a.ts"]);
    await agent.undo();
    expect(place.read("docs/guide.md")).toBe("guide\n");
  });
});

test("with bubblewrap and no watcher, only ignored folders and those that the globs start in are writable", async () => {
  using place = scratch({ files });
  place.write({ "docs/dist/old": "" });
  await using agent = await gatedAgent(place, { own: ["src/**", "lib/code/*.js"], watcher: false });
  const denied = ["README.md", "docs/guide.md", "lib/package.json", "new"];
  expect(await blockedWrites(agent, [...denied, "src/a.ts", "docs/dist/old", "lib/code/b.ts"])).toEqual(denied);
  expect(agent.violations).toEqual([expect.stringContaining("lib/code/b.ts changed")]);
});

test("Seatbelt gets the scope as regexes that agree with the gate", async () => {
  using place = scratch({ files });
  await using agent = await gatedAgent(place, {
    own: ["src/**", "!src/gen", "*.md", "app/[id]/?.[ch]", "lib/package.json"],
  });
  const { patterns } = await narrowedPlan(agent.gate.scope, true);
  const writable = (path) =>
    patterns.rules.findLast(({ regex }) => RegExp(regex).test(join(place.project, path)))?.writable;
  const allowed = ["src/x/y", "docs/guide.md", "app", "app/[id]/a.c", "dist/x", "yarn.lock", "docs/sedAb12Cd"];
  const denied = ["src/gen/x", "srcs/a", "docs/guide.mdx", "app/i/a.c", "app/[id]/ab.c", "lib/code/b.ts", "Cargo.lock"];
  expect([...allowed, ...denied].filter(writable)).toEqual(allowed);
});

test("a Seatbelt profile lists paths from the outside in, and never as part of its text", () => {
  const odd = '/p/a") (allow default';
  const patterns = { folder: "/p/a", rules: [{ regex: '^"', writable: true }] };
  const [, profile, ...parameters] = seatbeltArguments({
    writable: [odd, "/p"],
    readOnly: ["/p/a"],
    hidden: [],
    patterns,
  });
  expect(parameters.slice(0, 5)).toEqual(["-DP0=/p", "-DP1=/p/a", '-DP2=^"', `-DP3=${odd}`, "--"]);
  expect(profile.split("\n").slice(1)).toEqual([
    '(allow file-write* (subpath (param "P0")))',
    '(deny file-write* (subpath (param "P1")))',
    '(allow file-write* (regex (param "P2")))',
    '(allow file-write* (subpath (param "P3")))',
  ]);
});

test("inside Seatbelt, Apple's build tools have their own sandboxes off, and Java uses IPv4", () => {
  using place = scratch({ git: false });
  const bin = join(place.root, "bin");
  for (const name of ["swift", "xcodebuild"]) {
    writeFiles(bin, { [name]: '#!/bin/sh\necho "$@"\n' });
    chmodSync(join(bin, name), 0o755);
  }
  const words = seatbeltArguments({ writable: [], readOnly: [], hidden: [], confines: { network: true } });
  const argv = [
    ...words.slice(words.indexOf("--") + 1),
    "sh",
    "-c",
    "swift build -c release; swift --version; xcodebuild test; echo $JAVA_TOOL_OPTIONS",
  ];
  const output = Bun.spawnSync(argv, {
    env: { PATH: `${bin}:/usr/bin:/bin`, JAVA_TOOL_OPTIONS: "-Da -Db" },
  }).stdout.toString();
  expect(output).toMatch(
    /^build --disable-sandbox -c release\n--version\n-IDE.*Sandbox=YES test\n.*IPv4Stack=true -Da -Db\n$/,
  );
});
