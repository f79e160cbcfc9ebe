import { afterAll, expect, test } from "bun:test";
import { setImmediate } from "node:timers/promises";
import * as fc from "fast-check";
import { readCommand } from "../../registry/gate/commands.ts";
import { Locks } from "../../registry/gate/locks.ts";
import { eventually, scratch } from "../support/scratch.ts";
import { gatedAgent } from "./gated-agent.ts";

const place = scratch();
afterAll(() => place[Symbol.dispose]());

function project() {
  const locks = new Locks();
  const join = (agent, patterns, wait = true) =>
    gatedAgent(place, { agent, locks, exclusive: patterns.map((pattern) => ({ pattern, wait })) });
  const waiting = (agent) => eventually(() => locks.list().some((lock) => lock.waiting.includes(agent)));
  return { locks, join, waiting };
}
const start = ({ gate }, command, signal) => gate.admit({ kind: "command", command }, signal);

test("a matching command takes its lock, and the next one waits until its result", async () => {
  const { locks, join, waiting } = project();
  await using a = await join("a", ["cargo build"]);
  await using b = await join("b", ["cargo build"]);
  const first = await start(a, "cd x && cargo build");
  expect((await b.run("echo cargo build")).code).toBe(0);
  const second = start(b, "cargo build");
  await waiting("b");
  expect(locks.list()).toEqual([{ pattern: "cargo build", holder: "a", waiting: ["b"] }]);
  await first.done();
  await (await second).done();
  expect(locks.list()).toEqual([]);
  expect(b.lockEvents.map(({ phase, holder }) => holder ?? phase)).toEqual(["a", "held", "freed"]);
});

test("without `wait` a command is refused with the holder's name, and the end of a turn frees the lock", async () => {
  const { join } = project();
  const a = await join("builder", ["make"]);
  await using b = await join("b", ["make"], false);
  await a.gate.acquire("make");
  await a.run("make -v");
  expect((await b.run("make -v")).refused).toContain("held by builder");
  expect(b.violations).toHaveLength(1);
  await a.endTurn();
  expect((await b.run("make -v")).code).toBe(0);
  expect((await a.run("true")).refused).toContain("No turn");
});

test("a wait ends when its call is cancelled or its turn ends, and is no violation", async () => {
  const { locks, join, waiting } = project();
  await using a = await join("a", ["make"]);
  const b = await join("b", ["make"]);
  await a.gate.acquire("make");
  for (const giveUp of [(cancel) => cancel.abort(), () => b.endTurn()]) {
    const cancel = new AbortController();
    const verdict = start(b, "make", cancel.signal);
    await waiting("b");
    await giveUp(cancel);
    expect((await verdict).allowed).toBe(false);
    expect(locks.list()[0].waiting).toEqual([]);
    expect(b.lockEvents.at(-1).phase).toBe("freed");
  }
  expect(b.violations).toEqual([]);
});

test.each([
  ["spelled differently", ["cargo (build|test)"], ["cargo test"]],
  ["only the first has", ["cargo test"], []],
  ["only the second has", [], ["cargo test"]],
])("patterns that are %s still keep one command apart", async (_, first, second) => {
  const { join, waiting } = project();
  await using a = await join("a", first);
  await using b = await join("b", second);
  const held = await start(a, "cargo test");
  const next = start(b, "cargo test");
  await waiting("b");
  await held.done();
  expect((await next).allowed).toBe(true);
});

test("a wait that would close a circle is refused, and the others go on", async () => {
  const { join, waiting } = project();
  const [a, b, c] = await Promise.all([..."abc"].map((agent) => join(agent, ["one", "two", "three"])));
  await Promise.all([a.gate.acquire("one"), b.gate.acquire("two"), c.gate.acquire("three")]);
  const waits = [a.gate.acquire("two"), b.gate.acquire("three")];
  await waiting("b");
  expect((await c.run("one")).refused).toContain("deadlock");
  c.gate.release("three");
  await waits[1];
  await b.endTurn();
  expect(await waits[0]).toContain("You hold `two`");
  expect(() => c.gate.release("one")).toThrow("do not hold");
  await expect(c.gate.acquire("four")).rejects.toThrow("`one`, `two`, `three`");
  await Promise.all([a.endTurn(), c.endTurn()]);
});

test("a check takes locks and is sandboxed under any confinement, but passes the denylist", async () => {
  const locks = new Locks();
  const exclusive = [{ pattern: "make", wait: true }];
  await using a = await gatedAgent(place, { locks, exclusive, denylist: ["make"], confinement: "conversation" });
  const verdict = await a.gate.admitCheck("make", new AbortController().signal);
  expect(verdict.wrapper.join(" ")).toContain(place.home.state);
  expect(locks.list()).toHaveLength(1);
});

const NAMES = ["x", "y", "z"];
const step = fc.record({ agent: fc.nat(4), names: fc.subarray(NAMES, { minLength: 1 }), act: fc.nat(3) });

test("whatever agents do, a lock has one holder, equal wishes are served in order, and nobody waits for ever", async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(step, { maxLength: 40, size: "max" }), async (steps) => {
      const locks = new Locks();
      const agents = Array.from({ length: 5 }, () => ({ held: [], wish: undefined }));
      const { signal } = new AbortController();
      const faults = [];
      const freeAll = (agent) => {
        for (const claim of agent.held.splice(0)) locks.free(claim);
      };
      for (const [order, { agent: id, names, act }] of steps.entries()) {
        const agent = agents[id];
        const running = agent.held.find((claim) => claim.command);
        if (agent.wish) continue;
        if (running) locks.free(agent.held.pop());
        else if (act === 0) freeAll(agent);
        else {
          const rules = (act === 1 ? names.slice(-1) : names).map((pattern) => ({ pattern, wait: true }));
          const command = act === 1 ? undefined : readCommand(names.join(";")).spellings;
          const claim = { agent: `${id}`, rules, command, order, tell() {} };
          const shares = (other) => other.rules.some((rule) => rules.some(({ pattern }) => pattern === rule.pattern));
          agent.wish = claim;
          const granted = () => {
            const others = agents.filter((other) => other !== agent);
            if (others.some(({ held }) => held.some(shares))) faults.push("two holders");
            const overtook = others.some(({ wish }) => wish && wish.order < order && shares(wish));
            if (overtook && agent.held.length === 0) faults.push("unfair");
            agent.held.push(claim);
          };
          const refused = ({ message }) => (message.includes("deadlock") && agent.held.length) || faults.push(message);
          const settle = (how) => (error) => {
            how(error);
            agent.wish = undefined;
          };
          locks.take(claim, signal).then(settle(granted), settle(refused));
        }
        await setImmediate();
      }
      for (let round = 0; round <= agents.length; round++) {
        for (const agent of agents) if (!agent.wish) freeAll(agent);
        await setImmediate();
      }
      expect([faults, agents.filter(({ wish }) => wish), locks.list()]).toEqual([[], [], []]);
    }),
    { seed: 3, numRuns: 500 },
  );
});
