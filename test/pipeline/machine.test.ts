import { expect, test } from "bun:test";
import { startBox } from "../machines/sshd.ts";
import { fixtures } from "../support/backends/index.ts";
import { shell, tool } from "../support/model/server.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { APPROVE, cast, make, reject } from "./cast.ts";

const world = sharedWorld();
const { model, otherModel } = fixtures.codex;

test("an author on another machine escalates there, and is reviewed and merged here", async () => {
  await using _ = await startBox(world);
  world.configure({ machines: { box: { ssh: "box" } } });
  const seen = cast(world.model, {
    author: [
      tool("msg", { text: "Begun." }),
      ...Array(4).fill("I cannot."),
      ...make("first\n"),
      ...make("second\n", "Mended."),
    ],
    reviewer: [reject(), shell("cat made.js"), APPROVE],
  });
  const options = { machine: "box", model, escalate_model: otherModel, verify: "test -s made.js", review: ["codex"] };
  expect(await world.spawn("author", "Add it.", { ...options, merge: true })).toMatchObject({
    outcome: "completed",
    model: otherModel,
    fallback: expect.stringContaining("took over"),
    text: "Made it.\n\nMended.",
    messages: ["Begun."],
    changed_files: ["made.js"],
    review: { verdict: "approve", rounds: 2 },
    usage: { input_tokens: 1200 },
  });
  expect(seen.author.map((request) => request.model)).toEqual([...Array(5).fill(model), ...Array(4).fill(otherModel)]);
  expect(seen.reviewer[0].prompt).toContain("Add it.");
  expect(seen.reviewer[2].results[0]).toContain("second");
  expect(world.read("made.js")).toBe("second\n");
  await world.call("stop", { all: true });
});
