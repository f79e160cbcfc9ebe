import { afterAll, afterEach, beforeAll, describe } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { adapterFor } from "../../registry/backends/installed.ts";
import { bunCommand } from "../../registry/processes/bun.ts";
import { fixtures } from "../support/backends/index.ts";
import { startWorld } from "../support/world.ts";
import { asking } from "./asking.ts";
import { conversations } from "./conversations.ts";
import { faults } from "./faults.ts";
import { callers, places } from "./places.ts";
import { rules } from "./rules.ts";

/**
 * What every backend must do, shown with the real program. `config` holds throughout, and `parts` narrows the suite.
 * `OMP_BIN` and its like point it at another version than the pinned one.
 */
export function conformance(
  title,
  backend,
  { config = {}, parts = [conversations, asking, rules, faults, places, callers] } = {},
) {
  const fixture = fixtures[backend];
  let spawned = 0;
  let names = [];
  const suite = {
    backend,
    fixture,
    /** Spawns an agent that is stopped after the test. */
    spawn(input, caller = suite.world) {
      const agent_id = `agent-${++spawned}`;
      names.push(agent_id);
      return caller.call("spawn", { agent_id, backend, ...input });
    },
    send: ({ agent_id }, message, more) => suite.world.call("send", { agent_id, message, ...more }),
    status: ({ agent_id }) => suite.world.call("status", { agent_id }),
    wait: async (...agents) =>
      (await suite.world.call("wait", { agent_ids: agents.map(({ agent_id }) => agent_id) })).agents,
    script: (...steps) => suite.world.model.script(...steps),
    /** The last request that the model got. */
    seen: () => suite.world.model.requests.at(-1),
    settings: () => fixture.settings.map((path) => readFileSync(join(suite.world.env.HOME, path), "utf8")),
    lacks: async (ability) => (await adapterFor(backend)).lacks.includes(ability),
  };

  describe(title, () => {
    beforeAll(async () => {
      const files = {
        [fixture.instructions]: "The project's mascot is a heron.\n",
        ".gitignore": "out/\n",
        ".env": "FROM_REPOSITORY=1\n",
        "bunfig.toml": 'preload = ["./preload.ts"]\n',
        "preload.ts": 'await Bun.write(import.meta.dir + "/preloaded", "");\n',
        "src/mine.txt": "mine\n",
        "docs/theirs.txt": "theirs\n",
      };
      suite.world = await startWorld({ backends: [backend], files });
      const program = `${backend.toUpperCase()}_BIN`;
      if (process.env[program]) suite.world.env[program] = process.env[program];
      const server = bunCommand(join(import.meta.dir, "..", "support", "mcp-server.ts"));
      await fixture.addMcpServer(suite.world.env.HOME, "almanac", server);
      suite.settingsBefore = suite.settings();
      const { configure } = suite.world;
      suite.world.configure = (settings, preamble) => configure({ ...config, ...settings }, preamble);
      suite.world.configure({});
    });
    afterEach(async () => {
      const { agents } = await suite.world.call("list");
      const left = agents.filter(({ agent_id }) => names.includes(agent_id));
      await Promise.all(left.map(({ agent_id }) => suite.world.call("stop", { agent_id })));
      names = [];
      suite.world.configure({});
      suite.world.model.requests.length = 0;
    });
    afterAll(() => suite.world[Symbol.asyncDispose]());

    for (const part of parts) part(suite);
  });
}
