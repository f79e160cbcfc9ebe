import { expect, test } from "bun:test";
import { endMarked, findMarked, newMark } from "../../registry/processes/marks.ts";

test("a detached process is found even while it is changing program", async () => {
  const command = `setsid nohup ${"env ".repeat(10)}sleep 600 > /dev/null 2>&1 &`;
  const marks = Array.from({ length: 40 }, newMark);
  const missed = [];
  for (const mark of marks) {
    await Bun.spawn(["bash", "-c", command], { env: { PATH: process.env.PATH, [mark]: "1" } }).exited;
    if ((await findMarked(mark)).length === 0) missed.push(mark);
  }
  await Promise.all(marks.map(endMarked));
  expect(missed).toEqual([]);
});
