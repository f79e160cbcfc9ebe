import { expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { hold, shell } from "../support/model/server.ts";
import { writeFiles } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { APPROVE, answer, cast, finding, make, reject } from "./cast.ts";

const world = sharedWorld({ files: { "made.js": "old\n" } });
const REVIEWED = { review: ["codex"], worktree: true };

test("grave findings go back to the author until the reviewer approves, with one place of max_running", async () => {
  world.configure({ max_running: 1 });
  const saving = () => {
    writeFiles(world.project, { "made.js": "the user's\n" });
    return "Made it.";
  };
  const read = shell("copy=$(mktemp -d) && cp -r . $copy && cd $copy && touch built && cat made.js");
  const seen = cast(world.model, {
    author: [make("first\n")[0], saving, ...make("second\n", "Mended."), "Nothing to add."],
    reviewer: [
      read,
      answer("request_changes", finding("P1", "Overflows."), finding("P3", "Odd name.")),
      shell("cat made.js"),
      answer("approve", finding("P3", "Odd name.")),
    ],
  });
  const result = await world.spawn("author", "Add the parser.", { ...REVIEWED, verify: "true" });
  expect(result).toMatchObject({
    outcome: "completed",
    text: "Made it.\n\nMended.",
    changed_files: ["made.js"],
    review: { verdict: "approve", rounds: 2, findings: [{ severity: "P3" }] },
    usage: { input_tokens: 800 },
  });
  expect(seen.reviewer[0].prompt).toMatch(/Add the parser\..*Made it\..*`true` exits with 0.*\+first/s);
  expect(seen.reviewer[1].results[0]).toMatch(/first\n*$/);
  expect(seen.reviewer[3].results).toEqual([expect.anything(), expect.stringMatching(/second\n*$/)]);
  expect(seen.author[2].prompt).toContain("P1 made.js:1: Overflows.");
  expect(seen.author[2].prompt).not.toContain("Odd name");

  expect(await world.send("author", "Anything else?")).toMatchObject({ outcome: "completed" });
  expect(seen.reviewer.length).toBe(4);
  expect(await world.call("list", { removed: true })).toMatchObject({
    agents: [{ agent_id: "author" }],
    usage: { input_tokens: 900 },
  });
  world.git("checkout", "made.js");
});
