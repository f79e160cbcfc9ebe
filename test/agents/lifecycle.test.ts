import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { transition } from "../../registry/agents/lifecycle.ts";

test("whatever happens in whatever order, an agent's state agrees with its turns", () => {
  const events = fc.array(fc.constantFrom("message", "start", "finish", "cut", "drop", "lost"), { maxLength: 60 });
  const property = fc.property(events, (sequence) => {
    let [state, waiting, running, crashed] = ["idle", 0, false, false];
    for (const event of sequence) {
      const possible = { start: waiting > 0 && !running, finish: running, cut: running }[event] ?? true;
      if (!possible) {
        expect(() => transition(state, event)).toThrow();
        continue;
      }
      state = transition(state, event);
      waiting = { message: waiting + 1, start: waiting - 1, drop: 0 }[event] ?? waiting;
      running = { start: true, finish: false, cut: false }[event] ?? running;
      crashed = !running && waiting === 0 && (crashed || event === "cut" || event === "lost");
      if (waiting > 0) state = transition(state, "message");
      expect(state).toBe(running ? "running" : waiting ? "queued" : crashed ? "dead" : "idle");
    }
  });
  fc.assert(property, { seed: 8, numRuns: 500 });
});
