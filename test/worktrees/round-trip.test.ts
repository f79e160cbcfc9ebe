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

test("undoing merged turns, last first, takes the user's files through each earlier state, and redo brings them back", () =>
  fc.assert(
    fc.asyncProperty(story, fc.boolean(), async ([committed, uncommitted, turns], isRemoved) => {
      using world = dirtyProject(committed, uncommitted);
      const agent = await world.inWorktree();
      const states = [world.contents()];
      for (const turn of turns) {
        await agent.turn(turn);
        if ((await agent.merge()).length > 0) states.unshift(world.contents());
      }
      if (isRemoved) await agent.dispose();
      let undos = 0;
      // A turn that only made a folder in the worktree has nothing in the user's files.
      for (const [index, state] of states.slice(1).entries()) {
        for (; Bun.deepEquals(world.contents(), states[index]); undos++) await agent.undo();
        expect(world.contents()).toEqual(state);
      }
      for (; undos > 0; undos--) await agent.undo({ redo: true });
      expect([world.contents(), await agent.dispose()]).toEqual([states[0], undefined]);
    }),
    runs,
  ));

test("after a sync and with its conflicts settled, a merge makes the user's files equal the worktree's", () => {
  const edits = fc.array(fc.tuple(fc.constantFrom("a", "b", "c"), fc.nat(19), fc.nat(9)), {
    minLength: 1,
    maxLength: 4,
  });
  const script = (some) =>
    some
      .map(([file, line, n]) =>
        n === 0 ? `rm -f ${file}` : `test -f ${file} || seq 20 > ${file}; sed -i '${line + 1}s/$/ ${n}/' ${file}`,
      )
      .join("\n");
  return fc.assert(
    fc.asyncProperty(fc.array(fc.tuple(edits, edits, fc.boolean()), { minLength: 1, maxLength: 3 }), async (rounds) => {
      using world = dirtyProject("seq 20 > a; seq 20 > b", "");
      const agent = await world.inWorktree();
      for (const [ours, theirs, merges] of [...rounds, [[], [], true]]) {
        await agent.turn(script(ours));
        world.shell(script(theirs));
        await agent.sync();
        await agent.turn("rm -f *.conflict; sed -i '/^[<=>]\\{7\\}/d' *");
        if (merges) await agent.merge();
      }
      expect(world.contents()).toEqual(contents(agent.root));
    }),
    runs,
  );
});
