import { expect, test } from "bun:test";
import { pulls } from "./pulls.ts";

test("through kills, each item of a batch gets one pull request with one commit", async () => {
  const { story, evidence } = await pulls({ seed: 1, size: 6, kills: 5, backend: "codex" });
  expect({ problems: story.problems, evidence }).toEqual({ problems: [], evidence: undefined });
  expect(story.faultCount).toBeGreaterThan(0);
}, 400_000);
