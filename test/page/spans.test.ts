import { expect, test } from "bun:test";
import { lastTurnMs, scaleOf, spansOf, wavesOf, workedMs } from "../../server/page/browser/spans.ts";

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

test("a turn that went on after a crash is as long as its parts", () => {
  const moments = [
    { type: "prompt", at: 1 },
    { type: "end", at: 50, outcome: "completed" },
    { type: "prompt", at: 100 },
    { type: "prompt", at: 9000, cut: 103 },
    { type: "end", at: 9004, outcome: "completed" },
  ];
  expect(lastTurnMs(spansOf(moments))).toBe(7);
});

test("a short idle gap is no work, and turns that overlap count once", () => {
  const spans = [0, 1000, 30_000].map((from) => ({ from, to: from + 2000 }));
  expect([wavesOf(spans, 0).length, workedMs(spans, 0)]).toEqual([1, 5000]);
});

test("hours in which nothing ran get a narrow gap, unless a turn ran through them", () => {
  const hour = 3_600_000;
  const later = { from: hour, to: hour + 10 };
  const place = scaleOf(wavesOf([later, { from: 0, to: 10 }], 2 * hour));
  expect([0, 10, hour, hour + 10].map(place)).toEqual([0, 48.5, 51.5, 100]);
  expect(wavesOf([later, { from: 1 }], 2 * hour)).toEqual([{ from: 1, to: 2 * hour }]);
});
