import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { bunCommand } from "../../registry/processes/bun.ts";
import { fixtures } from "./backends/index.ts";
import { startModel } from "./model/server.ts";
import { packageRoot, pinnedPrograms, scratch, writeFiles } from "./scratch.ts";

export const deleg8Command = bunCommand(join(packageRoot, "server", "deleg8.ts"));

/** Takes the other backends off the PATH: nothing points them at the scripted model. */
function showOnly(backends, { root, env }) {
  const bin = join(root, "bin");
  mkdirSync(bin);
  for (const name of readdirSync(pinnedPrograms).filter((name) => !(name in fixtures) || backends.includes(name))) {
    symlinkSync(join(pinnedPrograms, name), join(bin, name));
  }
  env.PATH = [bin, ...env.PATH.split(":").filter((folder) => folder !== pinnedPrograms)].join(":");
}

/** A throw-away user with the real backends pointed at a scripted model, and deleg8 reached as users reach it. */
export async function startWorld({ backends = ["omp"], config, ...options } = {}) {
  const place = scratch(options);
  const model = startModel();
  const windows = [];
  showOnly(backends, place);
  for (const name of backends) Object.assign(place.env, await fixtures[name].prepare(place.env.HOME, model.url));

  /** Another MCP client, as another Claude Code window is. `call` throws an error result's text. */
  async function connect({ env, cwd = place.project, command: [command, ...args] = deleg8Command } = {}) {
    const client = new Client({ name: "test", version: "1" });
    const transport = new StdioClientTransport({ command, args: [...args, "mcp"], cwd, env: { ...place.env, ...env } });
    await client.connect(transport);
    windows.push(client);
    async function call(name, input = {}, requestOptions = {}) {
      const result = await client.callTool({ name, arguments: input }, undefined, {
        timeout: 600_000,
        ...requestOptions,
      });
      if (result.isError) throw new Error(result.content[0].text);
      return result.structuredContent;
    }
    return { client, call, pid: transport.pid, close: () => client.close() };
  }

  async function cli(args, { env, cwd = place.project, stdin } = {}) {
    const child = Bun.spawn([...deleg8Command, ...args], {
      cwd,
      env: { ...place.env, ...env },
      stdio: [stdin === undefined ? "ignore" : Buffer.from(stdin), "pipe", "pipe"],
    });
    const [stdout, stderr, code] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
    return { stdout, stderr, code };
  }

  let first;
  const world = {
    ...place,
    model,
    connect,
    cli,
    async call(...args) {
      first ??= connect();
      return (await first).call(...args);
    },
    /** The message with which a call is refused. */
    refusal: (...args) =>
      world.call(...args).then(
        (result) => Promise.reject(new Error(`Not refused: ${JSON.stringify(result)}`)),
        (error) => error.message,
      ),
    daemonPid: async () => JSON.parse((await cli(["daemon", "status", "--json"])).stdout).pid,
    /** Writes the user's own config. */
    configure(settings, preamble = "") {
      const text = `---\n${Bun.YAML.stringify(settings, null, 2)}\n---\n${preamble}`;
      writeFiles(place.env.HOME, { ".claude/deleg8.local.md": text });
    },
    async [Symbol.asyncDispose]() {
      await Promise.all(windows.map((client) => client.close()));
      await cli(["daemon", "stop", "--force"]);
      model.stop();
      place[Symbol.dispose]();
    },
  };
  if (config) world.configure(config);
  return world;
}
