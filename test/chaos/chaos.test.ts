import { expect, test } from "bun:test";
import { chaos } from "./chaos.ts";
import { night } from "./night.ts";

test.each([
  ["with the watcher", false],
  ["with no watcher, on a disk that ignores case", true],
])(
  "under random calls and faults %s, no message or edit is lost, nothing runs twice, and nothing is left",
  async (_, likeMac) => {
    const { story, evidence } = await chaos({ seed: 1, faults: 25, backends: ["codex"], likeMac });
    expect({ problems: story.problems, evidence }).toEqual({ problems: [], evidence: undefined });
    expect(story.messages.some(({ acknowledged }) => acknowledged)).toBe(true);
  },
  400_000,
);

test("a batch finishes through kills with no call from anyone, beside a user who keeps saving", async () => {
  const { story, evidence } = await night({ seed: 1, size: 10, kills: 6, backend: "codex" });
  expect({ problems: story.problems, evidence }).toEqual({ problems: [], evidence: undefined });
  expect(story.faultCount).toBeGreaterThan(2);
}, 400_000);

test("such a batch lands each item's work once, and settles its conflicts", async () => {
  const { story, evidence } = await night({ seed: 1, size: 8, kills: 6, backend: "codex", lands: true });
  expect({ problems: story.problems, evidence }).toEqual({ problems: [], evidence: undefined });
  expect(story.faultCount).toBeGreaterThan(2);
}, 400_000);
