import { describe, expect, test } from "bun:test";
import { chmodSync, existsSync, readFileSync, readlinkSync, renameSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { scratch } from "../support/scratch.ts";
import { seat } from "./seat.ts";

const own = ["*.ts"];

/** One folder with more notes than can be mounted. */
function mixed(count, git) {
  const notes = Object.fromEntries(Array.from({ length: count }, (_, n) => [`mix/${n}.md`, `note ${n}\n`]));
  const place = scratch({ files: { ...notes, "mix/a.ts": "a\n" }, git });
  const edits = { "mix/1.md": "uncommitted\n", "mix/untracked é.md": "untracked\n" };
  place.write(edits);
  const expected = { ...notes, ...edits };
  const damaged = () =>
    Object.keys(expected).filter((path) => !place.exists(path) || place.read(path) !== expected[path]);
  return { ...place, expected, damaged };
}

describe.each([
  ["that is read whole", 210, true],
  ["that is listened to", 600, true],
  ["outside git", 600, false],
])("in a mixed folder %s", (_, count, git) => {
  test("what a command damages is put back, and what it wrote is kept", async () => {
    using place = mixed(count, git);
    const at = (path) => join(place.project, path);
    chmodSync(at("mix/3.md"), 0o700);
    symlinkSync("0.md", at("mix/link"));
    await using agent = await seat(place, { own });
    expect((await agent.run("echo b > mix/a.ts; touch mix/5.md")).note).toBeUndefined();
    expect((await agent.run("true")).note).toBeUndefined();
    const { note } = await agent.run("cd mix; echo mine > 1.md; rm 2.md 3.md link u*; mkdir 2.md; chmod +x 4.md");
    expect(place.damaged()).toEqual([]);
    expect([statSync(at("mix/3.md")).mode & 0o777, statSync(at("mix/4.md")).mode & 0o100]).toEqual([0o700, 0]);
    expect(readlinkSync(at("mix/link"))).toBe("0.md");
    expect(readFileSync(join(/kept in (\S+)\./.exec(note)[1], "mix/1.md"), "utf8")).toBe("mine\n");
    expect(agent.violations).toEqual([note]);
    expect((await agent.endTurn()).changed).toEqual(["mix/a.ts"]);
  });

  test("the folder comes back each time that it is moved, removed or replaced by a link", async () => {
    using place = mixed(count, git);
    await using agent = await seat(place, { own });
    for (const command of ["mv mix moved", "rm -r mix; ln -s moved mix", "rm -r mix; mkdir mix", "echo x > mix/7.md"]) {
      expect((await agent.run(command)).note).toContain("put back");
      expect(place.damaged()).toEqual([]);
    }
  });

  test("other agents' edits, and the user's between commands, are never reverted", async () => {
    using place = mixed(count, git);
    await using agent = await seat(place, { own });
    await using writer = await seat(place, { agent: "b", own: ["mix/1*.md"] });
    await agent.run("true");
    place.write({ "mix/2.md": "user\n" });
    const { note } = await agent.run("rm mix/2.md mix/12.md", async () => {
      await writer.write("mix/10.md", "tool\n");
      await writer.run("echo shell > mix/11.md; rm mix/13.md");
      await writer.run("true");
      await writer.endTurn();
    });
    expect(note).toContain("put back: mix/12.md, mix/2.md.");
    expect(["2", "10", "11"].map((name) => place.read(`mix/${name}.md`))).toEqual(["user\n", "tool\n", "shell\n"]);
    expect(place.exists("mix/13.md")).toBe(false);
    expect(writer.violations).toEqual([]);
  });
});

test("a command that began after the damage does not undo its repair, and an undo is not repaired", async () => {
  using place = mixed(210, true);
  const [a, b, c] = await Promise.all([{ own }, { own }, {}].map((rules) => seat(place, rules)));
  await c.write("mix/2.md");
  await c.endTurn();
  const first = await a.gate.admit({ kind: "command", command: "true" });
  place.write({ "mix/1.md": "damage\n" });
  const { note } = await b.run("true", () => first.done().then(() => c.workspace.undo()));
  expect([note, place.damaged()]).toEqual([undefined, []]);
  await Promise.all([a.endTurn(), b.endTurn()]);
});

test("a branch that the user checks out during a command is not reverted", async () => {
  using place = mixed(210, true);
  place.git("switch", "-qc", "other");
  place.write({ "mix/5.md": "other\n", "mix/new.md": "" });
  place.git("add", "mix/5.md", "mix/new.md");
  place.git("commit", "-qm", "Other");
  await using agent = await seat(place, { own });
  const { note } = await agent.run("rm mix/1.md", () => place.git("switch", "-q", "main"));
  expect(note).toEndWith("put back: mix/1.md.");
  expect([place.damaged(), place.exists("mix/new.md")]).toEqual([[], false]);
});

test("a repair never writes through a link", async () => {
  using place = mixed(210, true);
  await using agent = await seat(place, { own: ["**", "!*.md"] });
  await agent.run(`rm -r mix; ln -s ${place.env.HOME} mix`);
  expect([place.damaged(), existsSync(join(place.env.HOME, "0.md"))]).toEqual([[], false]);
});

test("the end of a turn repairs a command whose result never came", async () => {
  using place = mixed(210, true);
  const agent = await seat(place, { own });
  await agent.gate.admit({ kind: "command", command: "true" });
  place.write({ "mix/1.md": "damage\n" });
  await agent.endTurn();
  expect([agent.violations.length, place.damaged()]).toEqual([1, []]);
});

test("the user's edit to a file that the command could not reach stays", async () => {
  using place = scratch({ files: { "a.ts": "", "README.md": "" } });
  await using agent = await seat(place, { own });
  const { note } = await agent.run("true", () => place.write({ "README.md": "user\n" }));
  expect([note, place.read("README.md")]).toEqual([undefined, "user\n"]);
});

test("under a conversation's plan, files that came or were replaced later are repaired", async () => {
  using place = scratch({ files: { "a.ts": "", "README.md": "" } });
  await using agent = await seat(place, { own, confinement: "conversation" });
  place.write({ draft: "saved\n", "later/notes.md": "later\n" });
  renameSync(join(place.project, "draft"), join(place.project, "README.md"));
  await agent.run("rm -r later", () => place.write({ "README.md": "damage\n" }));
  expect([place.read("README.md"), place.read("later/notes.md")]).toEqual(["saved\n", "later\n"]);
});

test("whatever a command does in whatever tree, no file outside the scope ends up changed", async () => {
  const folders = ["", "a/", "a/b/", "c/", ...Array.from({ length: 45 }, (_, n) => `d${n}/`)];
  const files = Object.fromEntries(folders.flatMap((at) => ["x.ts", "y.md"].map((name) => [at + name, at + name])));
  const scopes = [
    [["a/b/**"], /^a\/b\//],
    [["*.ts"], /\.ts$/],
    [["a/**", "!a/b/*.md"], /^a\/(?!b\/y)/],
    [["c/x.ts"], /^c\/x/],
  ];
  const target = fc.constantFrom("a", "a/b", "c", "d*", "*", "*/y.md", "a/b/y.md", "d44", "d9/x.ts", "y.md");
  const act = fc.constantFrom("rm -rf $p", "mv $p $p.old", "echo x >> $p", "sed -i s/./z/ $p", "ln -sfn ~ $p");
  const command = fc.tuple(target, act).map(([paths, action]) => `for p in ${paths}; do ${action}; done`);
  await fc.assert(
    fc.asyncProperty(
      fc.constantFrom(...scopes),
      fc.array(command, { minLength: 3, maxLength: 5 }),
      async ([own, owned], commands) => {
        using place = scratch({ files });
        await using agent = await seat(place, { own });
        const foreign = Object.keys(files).filter((path) => !owned.test(path));
        for (const text of commands) {
          await agent.run(text);
          expect(foreign.filter((path) => !place.exists(path) || place.read(path) !== path)).toEqual([]);
        }
      },
    ),
    { seed: 6, numRuns: 8, endOnFailure: true },
  );
});

test("eight destructive agents at once leave every uncommitted edit in a dirty checkout intact", async () => {
  const names = Array.from({ length: 8 }, (_, n) => `part${n}`);
  using place = scratch({ files: Object.fromEntries(names.map((name) => [`${name}/work.txt`, "old\n"])) });
  const edits = Object.fromEntries(
    [...names.map((name) => `${name}/work.txt`), "notes"].map((path) => [path, "new\n"]),
  );
  place.write(edits);
  const rampage = async (agent) => {
    await using self = await seat(place, { agent, own: [`${agent}/out/**`], denylist: [] });
    for (const command of ["git stash -u", "git reset --hard", "git checkout -- .", "git clean -fdx", "rm -rf ./*"]) {
      await self.run(command);
    }
  };
  await Promise.all(names.map(rampage));
  for (const path of Object.keys(edits)) expect(place.read(path)).toBe("new\n");
});
