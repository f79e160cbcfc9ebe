import { expect, test } from "bun:test";
import { stages } from "./stages.ts";

test("through kills, no round of review is lost or run twice, and no reviewer is left", async () => {
  const { story, evidence } = await stages({ seed: 1, size: 6, kills: 6, backend: "codex" });
  expect({ problems: story.problems, evidence }).toEqual({ problems: [], evidence: undefined });
  expect(story.faultCount).toBeGreaterThan(1);
}, 400_000);
