import { expect, test } from "bun:test";
import { chaos } from "./chaos.ts";

test("under random calls and faults no message or edit is lost, nothing runs twice, and nothing is left", async () => {
  const { story, evidence } = await chaos({ seed: 1, faults: 25, backends: ["codex"] });
  expect({ problems: story.problems, evidence }).toEqual({ problems: [], evidence: undefined });
  expect(story.messages.some(({ acknowledged }) => acknowledged)).toBe(true);
}, 400_000);
