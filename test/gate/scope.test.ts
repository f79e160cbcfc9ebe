import { describe, expect, test } from "bun:test";
import { existsSync, linkSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { sandboxProblem } from "../../registry/sandbox/probe.ts";
import { seatbeltArguments } from "../../registry/sandbox/wrapper.ts";
import { scratch, writeFiles } from "../support/scratch.ts";
import { gatedAgent, withoutSandbox } from "./gated-agent.ts";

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
  ["outside", undefined],
  ["inside", tmpdir()],
])("with everything %s the temporary folder", (_, under) => {
  test("git's folder, the rules, the home folder and deleg8's home cannot be written", async () => {
    using place = scratch({ files: { ...files, ".codex/config.toml": "" }, under });
    await using agent = await gatedAgent(place);
    const { HOME } = place.env;
    const denied = [".git/config", ".git/hooks/x", ".claude/deleg8.local.md", ".codex/config.toml", `${HOME}/.bashrc`];
    denied.push(`${HOME}/.claude/deleg8.local.md`, `${place.home.backends}/x`, `${place.home.state}/x`);
    const paths = [...denied, "src/a.ts", "new/file", ".env", `${HOME}/.cache/x`];
    expect(await refusedWrites(agent, paths)).toEqual(denied);
    expect(await blockedWrites(agent, paths)).toEqual(denied);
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
    await using agent = await gatedAgent(place);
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
    await using agent = await gatedAgent(place, { worktree: true });
    const denied = [".git", `${place.project}/src/a.ts`, `${place.project}/.git/config`, "../elsewhere"];
    expect(await refusedWrites(agent, [...denied, "src/a.ts"])).toEqual(denied);
    expect(await blockedWrites(agent, [...denied, "src/a.ts"])).toEqual(denied);
    expect((await agent.run("git status --short")).output).toContain("src/a.ts");
  });

  test("a read-only agent writes only temporary files", async () => {
    using place = scratch({ files, under });
    using temporary = scratch({ git: false, under: tmpdir() });
    await using agent = await gatedAgent(place, { sandbox: "read-only" });
    const denied = ["src/a.ts", "dist/x", "new"];
    expect(await refusedWrites(agent, [...denied, `${temporary.root}/x`])).toEqual(denied);
    expect(await blockedWrites(agent, [...denied, `${temporary.root}/x`])).toEqual(denied);
  });
});

describe.each([
  ["a repository", { git: true }, "command"],
  ["a plain folder", { git: false }, "command"],
  ["a conversation's sandbox", { git: true }, "conversation"],
])("in %s", (_, options, confinement) => {
  test("`own` leaves its files and output folders writable, and nothing else that exists", async () => {
    using place = scratch({ files, ...options });
    place.write({ ".env": "KEY=1\n", "docs/dist/old": "" });
    await using agent = await gatedAgent(place, { own, confinement });
    const denied = ["README.md", ".env", "docs/guide.md", "docs/new.md", "lib/package.json", "lib/code/b.ts"];
    const paths = [...denied, "src/a.ts", "src/new/x.ts", "dist/x", "lib/dist/x", "docs/dist/old"];
    expect(await blockedWrites(agent, paths)).toEqual(denied);
    expect(agent.violations).toEqual([]);
    expect(await refusedWrites(agent, paths)).toEqual(denied);
    expect((await agent.run("sed -i s/w/W/ src/a.ts && rm -r dist src && mkdir dist src")).code).toBe(0);
    await agent.run("mv lib moved; rm -rf ./* .env");
    for (const path of Object.keys(files)) if (path !== "src/a.ts") expect(place.read(path)).toBe(files[path]);
  });

  test("a settings file that a command makes is taken away and kept", async () => {
    using place = scratch({ files, ...options });
    await using agent = await gatedAgent(place, { confinement });
    const { note } = await agent.run(
      "mkdir -p .omp .claude; echo x | tee .omp/x opencode.json .claude/deleg8.local.md",
    );
    expect([".omp", "opencode.json", ".claude/deleg8.local.md"].filter(place.exists)).toEqual([]);
    expect(readFileSync(join(/kept in (\S+)\./.exec(note)[1], ".omp/x"), "utf8")).toBe("x\n");
  });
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
  expect(await blockedWrites(agent, denied.slice(0, 3))).toEqual(denied.slice(0, 3));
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

test("commands that run at once with no scopes are each credited with the files that they plainly write", async () => {
  using place = scratch({ files: { "src/a": "0\n", b: "0\n", gone: "0\n" } });
  const [one, two] = [await gatedAgent(place), await gatedAgent(place, { agent: "b" })];
  const other = () => two.run("cat src/a; echo 2 > b; rm gone; echo 2 >> both; sort -o unnamed b");
  await one.run("cd src && sed -i s/0/1/ a; echo 1 >> ../both", other);
  const unattributed = ["both", "unnamed"];
  expect(await one.endTurn()).toEqual({ changed: ["src/a"], unattributed });
  expect(await two.endTurn()).toEqual({ changed: ["b", "gone"], unattributed });
});

test("a file that the user makes outside the scope during a command is not credited, so undo leaves it", async () => {
  using place = scratch();
  const agent = await gatedAgent(place, { own: ["a.ts"] });
  await agent.run("echo 1 > a.ts", () => place.write({ "notes.md": "mine\n" }));
  expect(await agent.endTurn()).toEqual({ changed: ["a.ts"], unattributed: ["notes.md"] });
  expect([await agent.workspace.undo(), place.read("notes.md")]).toEqual([["a.ts"], "mine\n"]);
});

test("an output folder can be made in a protected folder if the command or an ignore file names it", async () => {
  using place = scratch({ files: { ...files, ".gitignore": "dist/\n/site/out\n", "site/x": "", "web/deep/x": "" } });
  await using agent = await gatedAgent(place, { own });
  for (const command of ["mkdir -p docs/dist/x", "cd web/deep && mkdir dist", "mkdir site/$(rev <<< tuo)"]) {
    expect(await agent.run(command)).toEqual({ code: 0, output: "", note: undefined });
  }
  await agent.run("rm docs/guide.md");
  expect(place.read("docs/guide.md")).toBe("guide\n");
});

test("a stray new file is reported and counted, and its maker can remove it, though a copy is kept", async () => {
  using place = scratch({ files });
  const agent = await gatedAgent(place, { own });
  expect((await agent.run("mkdir new; touch stray new/stray; echo x > left")).note).toContain("left, new/stray, stray");
  expect(await agent.run("rm -r stray new")).toMatchObject({ code: 0, note: undefined });
  expect(agent.violations).toHaveLength(1);
  const kept = readdirSync(join(place.home.root, "kept"), { recursive: true });
  expect(kept.filter((path) => path.endsWith("stray"))).toHaveLength(2);
  expect((await agent.endTurn()).changed).toEqual(["left"]);
});

test("the user's MCP tools need allow_tools only where writes are narrowed", async () => {
  using place = scratch();
  const usable = async (rules, tool, server) => {
    await using agent = await gatedAgent(place, rules);
    return (await agent.gate.admit({ kind: "foreign", tool, server })).allowed;
  };
  expect(await usable({}, "put")).toBe(true);
  expect(await usable({ own }, "put")).toBe(false);
  expect(await usable({ sandbox: "read-only", allowTools: ["get*"] }, "put", "docs")).toBe(false);
  for (const name of ["my-docs", "get_*", "mcp__my-docs__get_page"]) {
    expect(await usable({ own, allowTools: [name] }, "get_page", "my-docs")).toBe(true);
  }
});

describe("without an OS sandbox", () => {
  test("the problem names its cause, what holds and the cure, while a bare PATH is no problem", async () => {
    using place = scratch({ git: false });
    expect(await sandboxProblem(withoutSandbox(place))).toMatch(/uid map.*only the gate.*AppArmor/);
    expect(await sandboxProblem({ PATH: "/nowhere" })).toBeUndefined();
  });

  test("the gate holds, and a read-only agent has no shell", async () => {
    using place = scratch({ files });
    const env = withoutSandbox(place);
    await using agent = await gatedAgent(place, { own, env });
    expect(await agent.gate.plan()).toBeUndefined();
    expect((await agent.run("touch src/canary; git stash")).refused).toContain("git stash");
    expect(await agent.write("README.md")).toContain("outside your scope");
    await using reader = await gatedAgent(place, { sandbox: "read-only", env });
    expect((await reader.run("touch src/canary")).refused).toContain("no shell");
    expect(readdirSync(join(place.project, "src"))).toEqual(["a.ts"]);
  });

  test("writes outside the scope are reported and can be undone, and the rules are put back", async () => {
    using place = scratch({ files: { ...files, ".claude/deleg8.local.md": "rules\n" } });
    const agent = await gatedAgent(place, { own, env: withoutSandbox(place) });
    const config = ".claude/deleg8.local.md";
    const { note } = await agent.run(`rm docs/guide.md; mkdir ~/.claude; echo x | tee src/a.ts ${config} ~/${config}`);
    expect(note).toContain("docs/guide.md");
    expect(note).not.toContain("src/a.ts");
    expect(place.read(config)).toBe("rules\n");
    expect(existsSync(join(place.env.HOME, config))).toBe(false);
    expect((await agent.endTurn()).changed).toEqual(["docs/guide.md", "src/a.ts"]);
    await agent.workspace.undo();
    expect(place.read("docs/guide.md")).toBe("guide\n");
  });
});

test("a Seatbelt profile lists paths from the outside in, and never as part of its text", () => {
  const odd = '/p/a") (allow default';
  const [, profile, ...parameters] = seatbeltArguments({ writable: [odd, "/p"], readOnly: ["/p/a"], hidden: [] });
  expect(parameters).toEqual(["-DP0=/p", "-DP1=/p/a", `-DP2=${odd}`, "--"]);
  expect(profile.split("\n").slice(1)).toEqual([
    '(allow file-write* (subpath (param "P0")))',
    '(deny file-write* (subpath (param "P1")))',
    '(allow file-write* (subpath (param "P2")))',
  ]);
});
