import { expect, test } from "bun:test";
import { shell, write } from "../support/model/server.ts";
import { sharedWorld } from "../support/shared-world.ts";

const world = sharedWorld({ files: { "src/a.ts": "a\n", "docs/old.md": "old\n" } });
const json = async (...args) => JSON.parse((await world.cli([...args, "--json"])).stdout);

test.each(["docs/what is new.md", "test results.md"])(
  "the way out that a refused write names opens %s",
  async (path) => {
    await world.spawn("a", world.script(write(path, "new\n")), { own: ["src/**"] });
    const [refusal] = (await json("status", "a")).refusals;
    expect(refusal).toMatchObject({ code: "denied_write", subject: path, ways_out: [{ action: "allow" }] });

    const again = await world.send("a", world.script(write(path, "new\n")), { allow: [refusal.ways_out[0].value] });
    expect(again.violations).toBeUndefined();
    expect(world.read(path)).toBe("new\n");
  },
);

test("the way out that a refused command names lets it through, quoted arguments and all", async () => {
  const commit = 'git commit --allow-empty -m "Fix the cart"';
  const first = await world.spawn("a", world.script(shell(`cd src && ${commit}`)));
  expect(first.refusals).toEqual([{ code: "denied_command", subject: commit }]);

  const allow = (await json("status", "a")).refusals[0].ways_out.map(({ value }) => value);
  expect((await world.send("a", world.script(shell(commit)), { allow })).violations).toBeUndefined();
  expect(world.git("log", "-1", "--format=%s")).toBe("Fix the cart");
});

test("a turn that did not complete has a code beside its error", async () => {
  const result = await world.spawn("a", world.script({ status: 402, error: "Out of credit" }));
  expect(result).toMatchObject({ code: "failed", error: expect.stringMatching(/Out of credit.*Use send to go on/s) });
});
