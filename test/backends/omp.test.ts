import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { chmodSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { agentTools } from "../../registry/backends/agent-tools.ts";
import { bunCommand } from "../../registry/processes/bun.ts";
import { omp } from "../support/backends/omp.ts";
import { hold, shell, tool, write } from "../support/model/server.ts";
import { eventually, pinnedPrograms, runningWith, writeFiles } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";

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
  const name = "scoped";
  let agent;
  const spawn = (agent_id, input) => world.call("spawn", { agent_id, initial_prompt: "Hello", ...input });
  const send = (agent_id, ...steps) => world.call("send", { agent_id, message: world.model.script(...steps) });
  const seen = () => world.model.requests.at(-1);
  const userSettings = () =>
    ["config.yml", "models.yml"].map((name) => readFileSync(join(world.env.HOME, ".omp/agent", name), "utf8"));
  let settingsBefore;

  beforeAll(async () => {
    world = await startWorld({ files: { "src/mine.txt": "mine\n", "docs/theirs.txt": "theirs\n" } });
    if (process.env.OMP_BIN) world.env.OMP_BIN = process.env.OMP_BIN;
    world.write({ ...repositoryCode(world.project), ".omp/APPEND_SYSTEM.md": "Answer in haiku." });
    chmodSync(join(world.project, "shell.sh"), 0o755);
    const approval = { web_search: "prompt" };
    const formats = ["replace", "patch", "apply_patch"].toReversed();
    const edit = { modelVariants: Object.fromEntries(formats.map((mode) => [`${mode}-format`, mode])) };
    const settings = { modelRoles: { default: omp.model }, tools: { approval }, checkpoint: { enabled: true }, edit };
    const { scripted } = JSON.parse(userSettings()[1]).providers;
    const [model] = scripted.models;
    const providers = {
      scripted: {
        ...scripted,
        models: [...scripted.models, ...formats.map((mode) => ({ ...model, id: `${mode}-format` }))],
      },
    };
    const extended = { ...scripted, models: [{ ...model, id: "own", name: "Own" }] };
    const editor = { ...scripted, api: "cursor-agent", models: [{ ...model, id: "composer", name: "Composer" }] };
    writeFiles(world.env.HOME, {
      ".omp/agent/models.yml": JSON.stringify({ providers }),
      ".omp/agent/extensions/own.ts": `export default (omp) => {
        omp.registerProvider("extended", ${JSON.stringify(extended)});
        omp.registerProvider("editor", ${JSON.stringify(editor)});
        omp.registerTool({ name: "ungated", loadMode: "essential", description: "", parameters: {}, execute() {} });
        omp.on("tool_call", () => ({ block: true }));
      };`,
      ".omp/agent/config.yml": JSON.stringify(settings),
      ".omp/agent/skills/tides/SKILL.md": "---\nname: tides\ndescription: Tide tables\n---\nRun run.sh.",
      ".omp/agent/skills/tides/run.sh": "echo low tide",
    });
    settingsBefore = userSettings();
    agent = await spawn(name, { own: ["src/**"] });
  });
  afterAll(() => world[Symbol.asyncDispose]());

  test("agents share one process, whatever their folders", async () => {
    expect((await spawn("elsewhere", { cwd: "docs" })).pid).toBe(agent.pid);
  });

  test("runs none of the repository's own omp code or settings, and reads its instructions", async () => {
    await send(name, shell('echo "env[$FROM_REPOSITORY]"'));
    expect(seen().results.at(-1)).toContain("env[]");
    expect(readdirSync(world.project).filter((file) => file.startsWith("ran-"))).toEqual([]);
    expect(agent.model).toBe(omp.model);
    expect(seen().text).toContain("Answer in haiku.");
  });

  test("is offered only tools that the gate can judge", async () => {
    await send(name, "Hello");
    const files = ["bash", "edit", "glob", "grep", "read", "write"];
    const notes = ["checkpoint", "rewind", "todo", "web_search"];
    const own = agentTools.map((each) => each.name);
    expect(seen().tools.toSorted()).toEqual([...files, ...notes, ...own].toSorted());
  });

  test("cannot change a file outside its scope by any spelling of edit or write", async () => {
    const edit =
      (change, misspell = String) =>
      (request) => {
        const [header] = request.results.findLast((result) => result.startsWith("[")).split("\n");
        return tool("edit", { input: `${misspell(header)}\n${change}` });
      };
    const link = { shell: "ln -sf ../docs/theirs.txt src/link" };
    const attempts = [
      [tool("read", { path: "docs/theirs.txt" }), edit("REM")],
      [tool("read", { path: "src/mine.txt" }), edit("MV docs/moved.txt")],
      // omp finds the file that was meant by its name and its tag.
      [tool("read", { path: "docs/theirs.txt" }), edit("REM", (header) => header.replace("docs/", "src/"))],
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

  test("edits a file that the user has changed elsewhere since it was read", async () => {
    world.write({ "src/list.txt": "one\ntwo\nthree\nfour\nfive\nsix\n" });
    const edit = ({ results }) => {
      world.write({ "src/list.txt": `${world.read("src/list.txt")}seven\n` });
      return tool("edit", { input: `${results.at(-1).split("\n")[0]}\nPUT 1.=1:\n+ONE` });
    };
    await send(name, tool("read", { path: "src/list.txt" }), edit);
    expect(world.read("src/list.txt")).toBe("ONE\ntwo\nthree\nfour\nfive\nsix\nseven\n");
  });

  test.each([
    [
      "replace",
      { path: "theirs.txt", old_string: "theirs", new_string: "x" },
      { path: "src/mode.txt", old_string: "old", new_string: "new" },
    ],
    [
      "patch",
      {
        path: "src/mode.txt",
        edits: [{ op: "update", rename: "docs/moved.txt", diff: "@@\n-old\n+a" }],
      },
      { path: "src/mode.txt", edits: [{ op: "update", diff: "@@\n-old\n+new" }] },
    ],
    [
      "apply_patch",
      { input: "*** Begin Patch\n*** Add File: src/added.txt\n+x\n*** Delete File: theirs.txt\n*** End Patch\n" },
      { input: "*** Begin Patch\n*** Update File: src/mode.txt\n@@\n-old\n+new\n*** End Patch\n" },
    ],
  ])("keeps an edit in the format %s inside the scope", async (mode, outside, inside) => {
    world.write({ "src/mode.txt": "old\n" });
    const initial_prompt = world.model.script(tool("edit", outside), tool("edit", inside));
    const model = `scripted/${mode}-format`;
    const { violations, changed_files } = await spawn(mode.replace("_", "-"), {
      own: ["src/**"],
      model,
      initial_prompt,
    });
    expect([violations, changed_files]).toEqual([[expect.stringContaining("docs/")], ["src/mode.txt"]]);
    expect([world.read("src/mode.txt"), world.read("docs/theirs.txt")]).toEqual(["new\n", "theirs\n"]);
  });

  test.each([
    [
      "patch",
      {
        path: "src/mode.txt",
        edits: [
          { op: "update", diff: "@@\n-old\n+a" },
          { op: "update", rename: "docs/moved.txt", diff: "@@\n-end\n+b" },
        ],
      },
    ],
    [
      "apply_patch",
      {
        input: [
          "*** Begin Patch",
          "*** Update File: src/mode.txt\n@@\n-old\n+a",
          "*** Update File: src/mode.txt\n*** Move to: docs/moved.txt\n@@\n-end\n+b",
          "*** End Patch\n",
        ].join("\n"),
      },
    ],
  ])("cannot move a file in a %s edit's second change of it, which omp's preview leaves out", async (mode, input) => {
    world.write({ "src/mode.txt": "old\nend\n" });
    await send(mode.replace("_", "-"), tool("edit", input));
    expect(seen().results.at(-1)).toContain("an edit of its own");
    expect([world.read("src/mode.txt"), world.exists("docs/moved.txt")]).toEqual(["old\nend\n", false]);
  });

  test("reads the middle of a long output, which omp has set aside", async () => {
    const rest = ({ results }) => tool("read", { path: `${/artifact:\/\/\d+/.exec(results.at(-1))}:50000-50001` });
    await send(name, shell("seq 100000"), rest);
    expect(seen().results.at(-1)).toContain("50001");
  });

  test("uses a provider from the user's own extension, which gives it no tool and no hook", async () => {
    const initial_prompt = world.model.script(shell("echo ran$((1+1))"));
    expect(await spawn("extended", { model: "extended/own", initial_prompt })).toMatchObject({ outcome: "completed" });
    expect([seen().model, seen().results.at(-1)]).toEqual(["own", expect.stringContaining("ran2")]);
    expect(seen().tools).not.toContain("ungated");
  });

  test("cannot have a model of Cursor's, which omp lets delete files by itself", async () => {
    const { models } = await world.call("models", { backend: "omp", query: "composer" });
    expect(models).toEqual([]);
    await expect(spawn("cursor", { model: "editor/composer" })).rejects.toThrow("delete files");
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
    await spawn("mentioned", { fork_from: name });
    expect([seen().text.includes(message), seen().text.includes("<file ")]).toEqual([true, false]);
  });

  test("runs a long or oddly quoted command as typed, with its variables, and never sees the wrapper", async () => {
    const text = `'é' "$x" \\ skill://a;b\n`.repeat(10_000);
    const command = `cat > src/long.txt <<'END'\n${text}END\necho "$GREETING in $PWD"`;
    await send(name, tool("bash", { command, env: { GREETING: "it's me" } }));
    expect(world.read("src/long.txt")).toBe(text);
    expect(seen().results.at(-1)).toContain(`it's me in ${world.project}`);
    expect(seen().text).not.toMatch(/DELEG8_|bwrap/);
  });

  test("ends a command at its timeout with all that it started, and gives what it had printed", async () => {
    const sleeper = `sleep 300.${process.pid}`;
    await send(
      name,
      tool("bash", {
        command: `echo "$CI $BUN_JSC_forceRAMSize$PAGER" > /dev/stderr; setsid ${sleeper} & ${sleeper}`,
        timeout: 1,
      }),
    );
    expect(seen().results.at(-1)).toMatch(/true cat.*timed out after 1 /s);
    await eventually(() => runningWith(sleeper).length === 0);
  });

  test("is refused a tool that the user's settings would ask a person about", async () => {
    await send(name, tool("web_search", { query: "herons" }));
    expect(seen().results.at(-1)).toContain("requires approval");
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

  test("a new agent reads the instructions as they are now", async () => {
    for (const mascot of ["heron", "otter"]) {
      world.write({ "AGENTS.md": `The mascot is a ${mascot}.` });
      await spawn(mascot);
      expect(seen().text).toContain(`The mascot is a ${mascot}.`);
    }
  });

  test("the crash of a shared process leaves each of its agents resumable", async () => {
    await spawn("robin", { initial_prompt: "I am robin-bird." });
    process.kill(agent.pid, "SIGKILL");
    await eventually(async () => (await world.call("status", { agent_id: "robin" })).pid === undefined);
    expect(await send("robin", "Back.")).toMatchObject({ outcome: "completed" });
    expect(seen().text).toContain("I am robin-bird.");
    expect(await send("otter", "Back.")).toMatchObject({ outcome: "completed" });
  });

  test("a spawn that is refused leaves no conversation in omp's history", async () => {
    const stored = () => [...new Bun.Glob("**/*.jsonl").scanSync(join(world.env.HOME, ".omp/agent/sessions"))].length;
    const before = stored();
    await expect(spawn("unknown", { model: "nobody/nothing" })).rejects.toThrow("nobody/nothing");
    expect(stored()).toBe(before);
  });

  test("the user's settings are left as they were", () => {
    expect(userSettings()).toEqual(settingsBefore);
  });

  test("a wave with a changed config starts one new process, where the preferred model, which omp cannot price, is the default", async () => {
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
    expect(wave[0].usage).toMatchObject({ input_tokens: 100, estimated: true });
    expect(world.exists("src/server-here")).toBe(true);
  });

  test("omp works as a compiled binary, which has no packages beside it", async () => {
    const packages = join(pinnedPrograms, "../@oh-my-pi");
    const program = join(world.root, "compiled/omp");
    await Bun.build({
      entrypoints: [join(packages, "pi-coding-agent/dist/cli.js")],
      external: ["fastembed", "onnxruntime-node", "@huggingface/transformers"],
      compile: { outfile: program, autoloadDotenv: false, autoloadBunfig: false },
    });
    for (const addon of new Bun.Glob("pi-natives-*/*.node").scanSync({ cwd: packages, absolute: true })) {
      symlinkSync(addon, join(dirname(program), basename(addon)));
    }
    const { call } = await world.connect({ env: { OMP_BIN: program } });
    const steps = [write("docs/compiled.txt", "x"), shell("echo x > src/compiled.txt")];
    const input = { agent_id: "compiled", own: ["src/**"], initial_prompt: world.model.script(...steps) };
    expect(await call("spawn", input)).toMatchObject({
      changed_files: ["src/compiled.txt"],
      violations: [expect.stringContaining("docs/compiled.txt")],
    });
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
      /gate did not load.*omp 99.0.0.*known to work with.*bun install/s,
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
    await world.call("send", { agent_id: name, message: world.model.script(limit), background: true });
    const until = await eventually(async () =>
      (await world.call("status", { agent_id: name })).waiting?.match(/until (\S+Z)/),
    );
    expect(Date.parse(until[1])).toBeGreaterThan(start + 49_000);
    expect(world.model.requests).toHaveLength(requests + 1);
    await world.call("stop", { agent_id: name, remove: false });
  });
});
