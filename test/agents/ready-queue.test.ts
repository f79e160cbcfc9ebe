import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { ReadyQueue } from "../../registry/agents/ready-queue.ts";

test("whatever joins or leaves, each agent is in its batch's line once, and the oldest turn is first", () => {
  const step = fc.record({ who: fc.nat(11), turn: fc.option(fc.nat(5)) });
  const property = fc.property(fc.array(step, { maxLength: 80 }), (steps) => {
    const agents = Array.from({ length: 12 }, (_, who) => ({ record: { spec: { batch: `b${who % 3}`, choice: {} } } }));
    for (const agent of agents) agent.payer = agent;
    const [queue, expected] = [new ReadyQueue(), new Map()];
    for (const { who, turn } of steps) {
      const id = turn * 100 + who;
      if (turn === null) {
        queue.remove(agents[who]);
        expected.delete(who);
      } else {
        queue.add({ agent: agents[who], turn: { record: { id } }, launch: { env: {} } });
        expected.set(who, id);
      }
      const ids = [...expected.values()].sort((a, b) => a - b);
      const lines = queue.lines.map(({ turns }) => turns.map(({ turn }) => turn.record.id));
      expect(lines.sort()).toEqual([...Map.groupBy(ids, (each) => (each % 100) % 3).values()].sort());
    }
  });
  fc.assert(property, { seed: 8, numRuns: 200 });
});
