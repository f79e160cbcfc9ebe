import { expect, test } from "bun:test";
// The demo runs omp, which this import tells test/quick/files.ts.
import "../support/backends/omp.ts";
import { packageRoot, scratch } from "../support/scratch.ts";

test("the demo says that its model is scripted, and shows a follow-up, a refusal, a question, an undo, a batch and a lock", async () => {
  using place = scratch({ git: false });
  const shown = await Bun.$`bun run demo`.cwd(packageRoot).env(place.env).text();
  expect(shown).toContain("The model is scripted");
  expect(shown).toContain("You said that it is an otter.");
  expect(shown).toMatch(/Refused `git reset --hard`.*An hour of your work/s);
  expect(shown).toMatch(/blocked.*--allow notes.txt.*changed: notes.txt/s);
  expect(shown).toMatch(/deleg8 undo greeter\s+src\/greet.sh\s+turn.*Hello, \$1.*Saved by you meanwhile/s);
  expect(shown).toContain("3 completed");
  expect(shown).toMatch(/started\s+finished\s+started\s+finished/);
});
