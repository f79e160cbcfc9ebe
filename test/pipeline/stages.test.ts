import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { NEXT, nextPosition } from "../../registry/pipeline/stages.ts";

const STAGES = Object.keys(NEXT).filter((position) => position !== "author");
const GATES = STAGES.filter((stage) => NEXT[stage].pass);

test("whatever each stage says, a turn completes only when all that it asked for have passed its latest work", () => {
  const events = fc.array(fc.constantFrom("pass", "retry", "exhaust", "halt"), { maxLength: 40 });
  const property = fc.property(fc.subarray(STAGES), events, (wanted, sequence) => {
    let [position, passed, visited] = ["author", [], []];
    for (const event of sequence) {
      const move = () => nextPosition(position, event, (stage) => wanted.includes(stage));
      if (!NEXT[position][event]) {
        expect(move).toThrow();
        continue;
      }
      const next = move();
      if (event === "pass") passed.push(position);
      visited.push(position);
      expect(["author", "end", ...wanted]).toContain(next);
      expect(next === "author").toBe(event === "retry");
      if (event === "halt") expect(next).toBe("end");
      // A stronger model takes over from a failed check or review. It would not help work that keeps meeting newer code.
      const escalates = wanted.includes("escalation") && ["author", "review"].includes(position);
      if (event === "exhaust") expect(next).toBe(escalates ? "escalation" : "end");
      if (next === "end" && event === "pass")
        expect(passed.sort()).toEqual(["author", ...GATES.filter((stage) => wanted.includes(stage))].sort());
      // Only the author's own work can lead to a stage for a second time.
      if (next === "author" || next === "end") [passed, visited] = [[], []];
      expect(visited).not.toContain(next);
      position = next === "end" ? "author" : next;
    }
  });
  fc.assert(property, { seed: 26, numRuns: 500 });
});
