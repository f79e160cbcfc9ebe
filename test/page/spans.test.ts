import { expect, test } from "bun:test";
import { spansOf, waveStart } from "../../server/page/browser/spans.ts";

const lock = (at, phase, pattern) => ({ type: "lock", at, phase, pattern });
const outline = (moments) => spansOf(moments).map(({ kind, from, to }) => [kind, from, to]);

test("a turn's end closes the locks that a crash left open", () => {
  const moments = [
    { type: "prompt", at: 1 },
    lock(2, "held", "make"),
    lock(3, "waiting", "test"),
    { type: "end", at: 9, outcome: "interrupted" },
  ];
  expect(outline(moments)).toEqual([
    ["turn", 1, 9],
    ["held", 2, 9],
    ["wait", 3, 9],
  ]);
});

test("a turn that waits out a usage limit is drawn in two parts", () => {
  const moments = [
    { type: "prompt", at: 1 },
    { type: "quota", at: 2 },
    { type: "prompt", at: 7 },
  ];
  expect(outline(moments)).toEqual([
    ["turn", 1, 2],
    ["turn", 7, undefined],
  ]);
});

test("a wave begins after minutes with nothing running", () => {
  const hour = 3_600_000;
  const later = { from: hour, to: hour + 1 };
  expect(waveStart([later, { from: 1, to: 2 }])).toBe(hour);
  expect(waveStart([later, { from: 1 }])).toBe(1);
});
