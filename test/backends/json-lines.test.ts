import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { readMessages } from "../../registry/backends/json-lines.ts";

const FRAMES = [{ text: "line\u2028separator" }, { text: "漢字 and 🦆" }];
const [first, second] = FRAMES.map((frame) => JSON.stringify(frame));
const BYTES = Buffer.from(`Update available!\n${first}\r\n\n{broken\n42\n${second}\n`);

test("frames come through whole among plain text, wherever the reads split them", async () => {
  const property = fc.asyncProperty(fc.array(fc.nat(BYTES.length), { maxLength: 60, size: "max" }), async (cuts) => {
    const ends = [...cuts.toSorted((a, b) => a - b), BYTES.length];
    const stdout = ends.map((end, index) => BYTES.subarray(ends[index - 1] ?? 0, end));
    expect(await Array.fromAsync(readMessages({ pid: 0, stdout }))).toEqual(FRAMES);
  });
  await fc.assert(property, { seed: 1, numRuns: 10 });
});
