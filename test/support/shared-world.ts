import { afterAll, afterEach, beforeAll } from "bun:test";
import { startWorld } from "./world.ts";

/** One world for all the tests of a file, emptied of agents and settings after each. Codex starts fastest. */
export function sharedWorld({ backends = ["codex"], ...options } = {}) {
  const base = { default_backend: backends[0] };
  let world;
  const shared = {
    configure: (settings, preamble) => world.configure({ ...base, ...settings }, preamble),
    script: (...steps) => world.model.script(...steps),
    seen: () => world.model.requests.at(-1),
    spawn: (agent_id, initial_prompt, more) => world.call("spawn", { agent_id, initial_prompt, ...more }),
    send: (agent_id, message, more) => world.call("send", { agent_id, message, ...more }),
    status: (agent_id) => world.call("status", { agent_id }),
    names: async () => (await world.call("list")).agents.map(({ agent_id }) => agent_id).sort(),
  };
  beforeAll(async () => {
    world = await startWorld({ backends, config: base, ...options });
    Object.assign(shared, { ...world, ...shared });
  });
  afterEach(async () => {
    world.configure(base);
    await world.call("stop", { all: true });
    world.model.requests.length = 0;
    world.model.otherwise = "done";
  });
  afterAll(() => world[Symbol.asyncDispose]());
  return shared;
}
