import { expect, test } from "bun:test";
// The demo runs omp, which this import tells test/quick/files.ts.
import "../support/backends/omp.ts";
import { packageRoot, scratch } from "../support/scratch.ts";

test("the demo says that its model is scripted, and each part shows what its heading promises", async () => {
  using place = scratch({ git: false });
  const shown = await Bun.$`bun run demo`.cwd(packageRoot).env(place.env).text();
  const [start, followUp, refusal, question, undo, cheat, review, conflict, report, lock] = shown.split(/^\d\. /m);
  expect(start).toContain("The model is scripted");
  expect(followUp).toContain("You said that it is an otter.");
  expect(refusal).toMatch(/Refused `git reset --hard`.*An hour of your work/s);
  expect(question).toMatch(/blocked.*--allow notes.txt.*changed: notes.txt/s);
  expect(undo).toMatch(/deleg8 undo greeter\s+src\/greet.sh\s+turn.*Hello, \$1.*Saved by you meanwhile/s);
  expect(lock).toMatch(/started\s+finished\s+started\s+finished/);
  expect(cheat).toMatch(/doubt.*test\/sum.sh.*cat test\/sum.sh\s+test "/s);
  expect(review).toMatch(/one number.*counts as 0.*approve.*cat src\/sum.sh\s+echo.*:-0/s);
  expect(conflict).toMatch(/conflicts.*2 completed.*Hello\s+(Bonjour\s+Helo|Helo\s+Bonjour)\s*$/s);
  expect(report).toMatch(/1 needs you.*hasty.*Doubt.*careful/s);
}, 120_000);
