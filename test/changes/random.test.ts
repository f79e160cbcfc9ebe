import { expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { only, project } from "./project.ts";

const AGENTS = 3;
const USER = AGENTS;
const folder = fc.constantFrom("x", "y", "z");
const file = fc.tuple(folder, fc.constantFrom("a", "b")).map((names) => names.join("/"));
const act = fc.oneof(
  fc.record({ kind: fc.constantFrom("write", "append", "replace", "delete"), path: file }),
  fc.record({ kind: fc.constant("move"), path: file, to: file }),
  fc.record({ kind: fc.constant("move folder"), path: folder, to: folder }),
  fc.record({ kind: fc.constant("delete folder"), path: folder }),
);
const agent = fc.nat(AGENTS - 1);
const step = fc.oneof(
  { weight: 3, arbitrary: fc.record({ who: fc.nat(USER), acts: fc.array(act, { minLength: 1, maxLength: 4 }) }) },
  { weight: 2, arbitrary: fc.record({ who: agent, undo: fc.constantFrom("undo", "undo", "redo") }) },
);

/** Carries an act out on the model, a map from path to content, and gives the command that does the same. */
function perform(model, { kind, path, to }, word) {
  const under = (top) => [...model.keys()].filter((name) => name.startsWith(`${top}/`));
  const room = (name) => `mkdir -p ${name[0]}`;
  if (kind === "delete" || kind === "delete folder") {
    for (const name of [path, ...under(path)]) model.delete(name);
    return `rm -rf ${path}`;
  }
  if (kind === "move" || kind === "move folder") {
    const moving = kind === "move" ? [path].filter((name) => model.has(name)) : under(path);
    if (path === to || moving.length === 0) return ":";
    for (const name of under(to)) model.delete(name);
    for (const name of moving) model.set(to + name.slice(path.length), model.get(name)).delete(name);
    return kind === "move" ? `${room(to)}; mv ${path} ${to}` : `rm -rf ${to}; mv ${path} ${to}`;
  }
  model.set(path, (kind === "append" ? (model.get(path) ?? "") : "") + word);
  const write = { write: `> ${path}`, append: `>> ${path}`, replace: `> ${path}.new; mv ${path}.new ${path}` }[kind];
  return `${room(path)}; printf ${word} ${write}`;
}

function onDisk(root) {
  const names = readdirSync(root, { recursive: true }).filter((name) => /^[xyz]\/./.test(name));
  return new Map(names.sort().map((name) => [name, readFileSync(join(root, name), "utf8")]));
}

function differences(before, after) {
  const paths = [...new Set([...before.keys(), ...after.keys()])].sort();
  return paths
    .map((path) => ({ path, from: before.get(path), to: after.get(path) }))
    .filter(({ from, to }) => from !== to);
}

/** Expects `call` to take the edits back, or to refuse if one of their files has changed since. Gives what it changed. */
async function expectReversal(model, edits, call) {
  if (edits.some(({ path, from, to }) => ![from, to].includes(model.get(path)))) {
    await expect(call()).rejects.toThrow("someone else has changed");
    return undefined;
  }
  const before = new Map(model);
  for (const { path, from } of edits) from === undefined ? model.delete(path) : model.set(path, from);
  const made = differences(before, model);
  const { files } = await call();
  expect(files.filter((name) => !name.endsWith("/"))).toEqual(made.map(({ path }) => path));
  return files.length > 0 ? made : undefined;
}

test("whatever agents and a user write, move and delete, every credit, undo and redo is as a model says", async () => {
  const run = async (steps) => {
    const model = new Map([
      ["x/a", "first"],
      ["y/b", "second"],
    ]);
    await using world = project({ files: Object.fromEntries(model) });
    const agents = await Promise.all(Array.from({ length: AGENTS }, () => world.agent()));
    const histories = agents.map(() => ({ turns: 1, standing: [], undone: [] }));
    // Every agent has a command running throughout, as a build or a server would be.
    const over = Promise.withResolvers();
    const idling = agents.map((each) => each.run("read -r _", () => over.promise));
    let words = 0;
    try {
      for (const { who, acts, undo } of steps) {
        const [before, history] = [new Map(model), histories[who]];
        const script = acts?.map((each) => perform(model, each, `w${words++}`)).join("; ");
        if (who === USER) world.shell(script);
        else if (acts) {
          const changes = await agents[who].turn(script);
          const edits = differences(before, model);
          expect({ ...changes, changed: changes.changed.filter((name) => !name.endsWith("/")) }).toEqual(
            only(...edits.map(({ path }) => path)),
          );
          history.turns++;
          if (edits.length > 0) history.standing.push({ turn: history.turns, edits });
        } else if (undo === "undo" && history.standing.length > 0) {
          const last = history.standing.at(-1);
          const made = await expectReversal(model, last.edits, () => agents[who].undo({ turn: last.turn }));
          if (made) history.undone.push({ made, turn: history.standing.pop() });
        } else if (undo === "redo" && history.undone.length > 0) {
          const { made, turn } = history.undone.at(-1);
          const isRefused = made.some(({ path, from, to }) => ![from, to].includes(model.get(path)));
          await expectReversal(model, made, () => agents[who].undo({ redo: true }));
          if (!isRefused)
            history.standing = [...history.standing, history.undone.pop() && turn].sort((a, b) => a.turn - b.turn);
        }
        expect(onDisk(world.project)).toEqual(model);
      }
    } finally {
      over.resolve();
      await Promise.all(idling);
    }
  };
  await fc.assert(fc.asyncProperty(fc.array(step, { minLength: 15, maxLength: 30 }), run), {
    seed: Number(process.env.SEED ?? 11),
    numRuns: Number(process.env.RUNS ?? 12),
  });
});
