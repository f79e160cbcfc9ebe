import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { contents, site } from "./site.ts";

const path = fc
  .array(fc.constantFrom("a", "b", "c d"), { minLength: 1, maxLength: 3 })
  .map((names) => `'${names.join("/")}'`);
const command = fc
  .tuple(fc.nat(6), path, path, fc.nat(3))
  .map(([kind, one, other, n]) => {
    const clear = `mkdir -p "$(dirname ${one})" && rm -rf ${one}`;
    const write = `${clear} && printf '${n}\\r\\n' > ${one}`;
    const acts = [write, write, `${write} && chmod 755 ${one}`, `${clear} && ln -s nowhere${n} ${one}`];
    return [...acts, `rm -rf ${one}`, `mv ${one} ${other}`, `test -f ${one} && echo ${n} >> ${one}`][kind];
  })
  .map((text) => `{ ${text}; } || true`);
const script = fc.array(command, { minLength: 1, maxLength: 6 }).map((commands) => commands.join("\n"));
const story = fc.tuple(script, script, fc.array(script, { minLength: 1, maxLength: 3 }));
const runs = { seed: 8, numRuns: 15 };

function dirtyProject(committed, uncommitted) {
  const world = site();
  world.shell(`${committed}\ngit add -A; git commit -q --allow-empty -m More\n${uncommitted}`);
  return world;
}

test("undoing any turns, last first, passes through each earlier state", () =>
  fc.assert(
    fc.asyncProperty(story, async ([committed, uncommitted, turns]) => {
      using world = dirtyProject(committed, uncommitted);
      const agent = world.agent();
      const states = [];
      for (const turn of turns) {
        const before = world.contents();
        const { changed } = await agent.turn(turn);
        if (changed.length > 0) states.unshift(before);
        else expect(world.contents()).toEqual(before);
      }
      for (const state of states) {
        await agent.undo();
        expect(world.contents()).toEqual(state);
      }
    }),
    runs,
  ));

test("merging after any turn makes the user's files equal the worktree's", () =>
  fc.assert(
    fc.asyncProperty(story, async ([committed, uncommitted, turns]) => {
      using world = dirtyProject(committed, uncommitted);
      const agent = await world.inWorktree();
      expect(agent.shell("git status --short")).toBe("");
      for (const turn of turns) {
        await agent.turn(turn);
        await agent.merge();
        expect(world.contents()).toEqual(contents(agent.root));
      }
    }),
    runs,
  ));
