import { expect } from "bun:test";
import { join } from "node:path";
import { tool, write } from "../support/model/server.ts";

/** What would run, or load, if Bun took its settings from the project. */
export const TRAPS = {
  "bunfig.toml": 'preload = ["./trap.ts"]\n',
  ".env": "DELEG8_CWD=/from-the-env-file\n",
  "trap.ts": 'require("node:fs").writeFileSync(import.meta.dir + "/sprung", "");\n',
};

/**
 * The main job: an omp agent edits the repository, and a follow-up remembers. Gives the two calls, the same as steps for
 * a scripted orchestrator, and `check` for afterwards.
 */
export function mainJob(world, agent_id = "greeter") {
  const file = `${agent_id}.txt`;
  const recall = ({ text }) => (text.includes("heliotrope") ? write(file, "hello, heliotrope\n") : "I forget");
  const first = world.model.script(write(file, "hello\n"), "Wrote it.");
  const spawn = { agent_id, backend: "omp", initial_prompt: `Greet. The word is heliotrope. ${first}` };
  const send = { agent_id, message: `Add the word. ${world.model.script(recall, "Added it.")}` };
  return {
    spawn,
    send,
    steps: [tool("spawn", spawn), tool("send", send), ({ results }) => results.join("\n")],
    async check(report) {
      expect(report).toContain("Wrote it.");
      expect(report).toContain("Added it.");
      expect(await Bun.file(join(world.project, file)).text()).toBe("hello, heliotrope\n");
      expect(world.exists("sprung")).toBe(false);
    },
  };
}
