import { expect, test } from "bun:test";
import { shell } from "../support/model/server.ts";
import { sharedWorld } from "../support/shared-world.ts";

const backends = ["codex", "claude", "omp", "gemini", "opencode"];
const world = sharedWorld({ backends });
const { spawn, send, script, seen } = world;
const WARNING = /This call was not run, because you keep repeating/g;
const repeating = (commands, calls) =>
  Array.from({ length: calls }, (_, index) => shell(commands[index % commands.length]));

test.each([
  ...backends.map((backend) => [backend, ["echo same"]]),
  ["codex", ["echo one", "false", "git stash"]],
  ["codex", ["echo a > flip.txt", "echo b > flip.txt"]],
])("on %s, a model that repeats %j is told once, and then blocked", async (backend, commands) => {
  const agent = await spawn("a", script(...repeating(commands, 60)), { backend });
  expect(agent).toMatchObject({ outcome: "blocked", question: expect.stringContaining(commands[0]) });
  expect(world.model.requests.length).toBeLessThanOrEqual(25);
  expect(seen().text.match(WARNING)).toHaveLength(1);
  expect(await send("a", script("Another way."))).toMatchObject({ outcome: "completed", text: "Another way." });
});

test("a model that heeds the warning completes its turn", async () => {
  const step = ({ text }) => (text.match(WARNING) ? "Sorry." : shell("echo same"));
  expect(await spawn("a", script(...Array(60).fill(step)))).toMatchObject({ outcome: "completed", text: "Sorry." });
});

test("a loop that goes on escalates", async () => {
  const step = ({ model }) => (model.includes("opus") ? "Solved." : shell("echo same"));
  const agent = await spawn("a", script(...Array(60).fill(step)), { escalate_model: "opus" });
  expect(agent).toMatchObject({
    outcome: "completed",
    backend: "claude",
    fallback: expect.stringContaining("echo same"),
  });
  expect(agent.question).toBeUndefined();
});

test.each([
  ["polling", ["sleep 0.01; echo building"]],
  ["polling with the sleep apart", ["sleep 0.01", "echo building"]],
  ["the same call that changes a file each time", ["echo more >> grows.txt"]],
])("%s is no loop", async (_, commands) => {
  expect((await spawn("a", script(...repeating(commands, 18)))).outcome).toBe("completed");
  expect(seen().text).not.toMatch(WARNING);
});
