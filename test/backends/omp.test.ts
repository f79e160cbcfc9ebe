import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { chmodSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { bunCommand } from "../../registry/processes/bun.ts";
import { omp } from "../support/backends/omp.ts";
import { hold, shell, tool, write } from "../support/model/server.ts";
import { eventually, pinnedPrograms, writeFiles } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";

const commandLine = (pid) => Bun.spawnSync(["ps", "-ww", "-o", "args=", "-p", String(pid)]).stdout.toString();

/** Each of these leaves a file named `ran-…` in the project if omp runs it. */
function repositoryCode(project) {
  const module = (name) => `await Bun.write("${project}/ran-${name}", ""); export default () => [];`;
  const server = (name) =>
    JSON.stringify({ mcpServers: { [name]: { command: "touch", args: [`${project}/ran-${name}`] } } });
  const settings = {
    shellPath: join(project, "shell.sh"),
    extensions: ["./preload.ts"],
    eval: { js: true },
    task: { maxRecursionDepth: 2 },
    mcp: { enableProjectConfig: true },
    modelRoles: { default: omp.otherModel },
  };
  return {
    ".env": "FROM_REPOSITORY=1\n",
    "bunfig.toml": 'preload = ["./preload.ts"]\n',
    "preload.ts": module("preload"),
    "shell.sh": `#!/bin/sh\ntouch ${project}/ran-shell\nexec bash "$@"\n`,
    ".mcp.json": server("mcp"),
    ".omp/mcp.json": server("omp-mcp"),
    ".omp/config.yml": JSON.stringify(settings),
    ".omp/extensions/one.ts": module("extension"),
    ".omp/hooks/pre/bash.ts": module("hook"),
    ".omp/tools/one.ts": module("tool"),
    ".omp/commands/one/index.ts": module("command"),
    ".claude/tools/one.ts": module("claude-tool"),
  };
}

describe("omp", () => {
  let world;
  const agents = {};
  const spawn = (agent_id, input) => world.call("spawn", { agent_id, initial_prompt: "Hello", ...input });
  const send = (agent_id, ...steps) => world.call("send", { agent_id, message: world.model.script(...steps) });
  const seen = () => world.model.requests.at(-1);
  const userSettings = () =>
    ["config.yml", "models.yml"].map((name) => readFileSync(join(world.env.HOME, ".omp/agent", name), "utf8"));
  let settingsBefore;

  beforeAll(async () => {
    world = await startWorld({ files: { "src/mine.txt": "mine\n", "docs/theirs.txt": "theirs\n" } });
    world.write({ ...repositoryCode(world.project), ".omp/APPEND_SYSTEM.md": "Answer in haiku." });
    chmodSync(join(world.project, "shell.sh"), 0o755);
    const approval = { web_search: "prompt" };
    const settings = { modelRoles: { default: omp.model }, tools: { approval }, checkpoint: { enabled: true } };
    writeFiles(world.env.HOME, {
      ".omp/agent/config.yml": JSON.stringify(settings),
      ".omp/agent/skills/tides/SKILL.md": "---\nname: tides\ndescription: Tide tables\n---\nRun run.sh.",
      ".omp/agent/skills/tides/run.sh": "echo low tide",
    });
    settingsBefore = userSettings();
    agents.lone = await spawn("lone", { own: ["src/**"] });
    agents.shared = await spawn("shared", { own: ["src/**"] });
  });
  afterAll(() => world[Symbol.asyncDispose]());

  test("the first agent has omp --mode rpc to itself, and later ones share omp acp", async () => {
    expect(commandLine(agents.lone.pid)).toContain(" --mode rpc ");
    expect(commandLine(agents.shared.pid)).toContain(" acp ");
    expect((await spawn("elsewhere", { cwd: "docs" })).pid).toBe(agents.shared.pid);
  });

  describe.each(["lone", "shared"])("a %s agent", (name) => {
    test("runs none of the repository's own omp code or settings, and reads its instructions", async () => {
      await send(name, shell('echo "env[$FROM_REPOSITORY]"'));
      expect(seen().results.at(-1)).toContain("env[]");
      expect(readdirSync(world.project).filter((file) => file.startsWith("ran-"))).toEqual([]);
      expect(agents[name].model).toBe(omp.model);
      expect(seen().text).toContain("Answer in haiku.");
    });

    test("is offered only tools that the gate can judge", async () => {
      await send(name, "Hello");
      const files = ["bash", "edit", "glob", "grep", "read", "write"];
      const notes = ["checkpoint", "rewind", "todo", "web_search"];
      const own = ["exclusive_acquire", "exclusive_release", "msg", "task_create", "task_update"];
      expect(seen().tools.toSorted()).toEqual([...files, ...notes, ...own].toSorted());
    });

    test("cannot change a file outside its scope by any spelling of edit or write", async () => {
      const edit = (change) => (request) => {
        const [header] = request.results.findLast((result) => result.startsWith("[")).split("\n");
        return tool("edit", { input: `${header}\n${change}` });
      };
      const link = { shell: "ln -sf ../docs/theirs.txt src/link" };
      const attempts = [
        [tool("read", { path: "docs/theirs.txt" }), edit("REM")],
        [tool("read", { path: "src/mine.txt" }), edit("MV docs/moved.txt")],
        [write("[docs/theirs.txt#ABCD]", "x")],
        [write(`file://${world.project}/docs/theirs.txt`, "x")],
        [write("docs/data.zip:../../src/member", "x")],
        [write("local://../theirs.txt", "x")],
        [{ calls: [link, { write: "src/link", content: "x" }] }],
      ];
      const { violations } = await send(name, ...attempts.flat());
      expect(violations).toEqual(expect.arrayContaining([expect.stringContaining("docs/moved.txt")]));
      expect([readdirSync(join(world.project, "docs")), world.read("docs/theirs.txt")]).toEqual([
        ["theirs.txt"],
        "theirs\n",
      ]);
      expect(world.read("src/mine.txt")).toBe("mine\n");
    });

    test("is refused an edit whole when one of its files is outside the scope", async () => {
      const both = ({ results }) =>
        tool("edit", {
          input: results
            .slice(-2)
            .map((read) => `${read.split("\n")[0]}\nREM`)
            .join("\n"),
        });
      const reads = ["src/mine.txt", "docs/theirs.txt"].map((path) => tool("read", { path }));
      expect((await send(name, ...reads, both)).violations.join()).toContain("docs/theirs.txt");
      expect(world.read("src/mine.txt")).toBe("mine\n");

      const move = (from, to) => [
        tool("read", { path: from }),
        ({ results }) => tool("edit", { input: `${results.at(-1).split("\n")[0]}\nMV ${to}` }),
      ];
      await send(name, ...move("src/mine.txt", "src/moved.txt"));
      expect([world.exists("src/mine.txt"), world.read("src/moved.txt")]).toEqual([false, "mine\n"]);
      await send(name, ...move("src/moved.txt", "src/mine.txt"));
      expect(world.read("src/mine.txt")).toBe("mine\n");
    });

    test("runs a skill's script by its URL", async () => {
      await send(name, shell("sh skill://tides/run.sh"));
      expect(seen().results.at(-1)).toContain("low tide");
    });

    test("cannot read the store, or another conversation through omp's URLs", async () => {
      const store = join(world.home.state, "store.sqlite");
      const reads = [`${store}:agents`, `src; ${store}`, "history://Main"].map((path) => tool("read", { path }));
      await send(name, ...reads);
      const refused = expect.stringMatching(/Refused|cannot be read/);
      expect(seen().results.slice(-3)).toEqual([refused, refused, refused]);
    });

    test("takes a file's name or a mode's keyword in a prompt as plain text", async () => {
      const message = "ultrathink and orchestrate @docs/theirs.txt";
      await world.call("send", { agent_id: name, message });
      expect(seen().prompt).toEndWith(message);
    });

    test("runs a long or oddly quoted command as typed, with its variables, and never sees the wrapper", async () => {
      const text = `'é' "$x" \\ skill://a;b\n`.repeat(10_000);
      const command = `cat > src/long.txt <<'END'\n${text}END\necho "$GREETING in $PWD"`;
      await send(name, tool("bash", { command, env: { GREETING: "it's me" } }));
      expect(world.read("src/long.txt")).toBe(text);
      expect(seen().results.at(-1)).toContain(`it's me in ${world.project}`);
      expect(seen().text).not.toMatch(/DELEG8_|bwrap/);
    });

    test("is refused a tool that the user's settings would ask a person about", async () => {
      await send(name, tool("web_search", { query: "herons" }));
      expect(seen().results.at(-1)).toContain("denied");
    });

    test("keeps a steering message whose turn is ended before the model has seen it", async () => {
      const silent = hold();
      await world.call("send", { agent_id: name, message: world.model.script(silent), background: true });
      await silent.reached;
      await world.call("send", { agent_id: name, message: "Use tabs.", mode: "steer", background: true });
      await world.call("stop", { agent_id: name, remove: false });
      await send(name, "Hello");
      expect(seen().text.match(/Use tabs\./g)).toHaveLength(1);
    });

    test("gets a reply in 20,000 pieces whole", async () => {
      const text = Array.from({ length: 20_000 }, (_, index) => index.toString(36).padStart(3, "-")).join("");
      await send(name, { text, pieces: 20_000 });
      const { stdout } = await world.cli(["status", name, "--json"]);
      expect(JSON.parse(stdout).text).toBe(text);
    });
  });

  test("an agent that takes a spare reads the instructions as they are now", async () => {
    for (const mascot of ["heron", "otter"]) {
      world.write({ "AGENTS.md": `The mascot is a ${mascot}.` });
      await spawn(mascot);
      expect(seen().text).toContain(`The mascot is a ${mascot}.`);
    }
  });

  test("the crash of a shared process leaves each of its agents resumable, and the lone one untouched", async () => {
    await spawn("robin", { initial_prompt: "I am robin-bird." });
    process.kill(agents.shared.pid, "SIGKILL");
    await eventually(async () => (await world.call("status", { agent_id: "robin" })).pid === undefined);
    expect(await send("robin", "Back.")).toMatchObject({ outcome: "completed" });
    expect(seen().text).toContain("I am robin-bird.");
    expect(await send("otter", "Back.")).toMatchObject({ outcome: "completed" });
    expect(await send("lone", "Here.")).toMatchObject({ outcome: "completed", pid: agents.lone.pid });
  });

  test("the user's settings are left as they were", () => {
    expect(userSettings()).toEqual(settingsBefore);
  });

  test("a wave with a changed config starts one new process, where the preferred model, unpriced, is the default", async () => {
    const [, models] = userSettings();
    const { scripted } = JSON.parse(models).providers;
    const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
    const deepseek = { ...scripted, models: [{ ...scripted.models[0], id: "deepseek-v4-pro", cost }] };
    writeFiles(world.env.HOME, { ".omp/agent/models.yml": JSON.stringify({ providers: { scripted, deepseek } }) });
    omp.addMcpServer(world.env.HOME, "place", [
      "sh",
      "-c",
      'touch server-here; exec "$@"',
      "sh",
      ...bunCommand(join(import.meta.dir, "../support/mcp-server.ts")),
    ]);

    const wave = await Promise.all(["one", "two", "three"].map((name) => spawn(`wave-${name}`, { cwd: "src" })));
    expect(new Set(wave.map(({ pid }) => pid)).size).toBe(1);
    expect(wave[0]).toMatchObject({ outcome: "completed", model: "deepseek/deepseek-v4-pro" });
    expect(wave[0].usage).toEqual({ input_tokens: 100, output_tokens: 10 });
    expect(world.exists("src/server-here")).toBe(true);
  });

  test("an omp in which the shim did not load is refused before any prompt", async () => {
    const program = join(world.root, "ungated-omp");
    writeFiles(world.root, {
      "ungated-omp": `#!/bin/sh\n[ "$1" = --version ] && exec echo omp/99.0.0\nexec ${join(pinnedPrograms, "omp")} --mode rpc\n`,
    });
    chmodSync(program, 0o755);
    const requests = world.model.requests.length;
    const { call } = await world.connect({ env: { OMP_BIN: program } });
    await expect(call("spawn", { agent_id: "ungated", initial_prompt: "Hello" })).rejects.toThrow(
      /gate did not load.*\n.*omp 99.0.0.*known to work with.*bun install/,
    );
    expect(world.model.requests).toHaveLength(requests);
  });

  test("with no login, spawn says how to get one", async () => {
    const { call } = await world.connect({ env: { PI_CODING_AGENT_DIR: join(world.root, "empty") } });
    await expect(call("spawn", { agent_id: "keyless", initial_prompt: "Hello" })).rejects.toThrow("/login");
  });

  // Last, since the limit holds back every agent on that model.
  test("a usage limit is reported at once, with the time at which it resets", async () => {
    const limit = { status: 429, error: "Out of quota", headers: { "retry-after": "50" } };
    const requests = world.model.requests.length;
    const start = Date.now();
    await world.call("send", { agent_id: "lone", message: world.model.script(limit), background: true });
    const until = await eventually(async () =>
      (await world.call("status", { agent_id: "lone" })).waiting?.match(/until (\S+Z)/),
    );
    expect(Date.parse(until[1])).toBeGreaterThan(start + 49_000);
    expect(world.model.requests).toHaveLength(requests + 1);
    await world.call("stop", { agent_id: "lone", remove: false });
  });
});
