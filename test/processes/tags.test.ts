import { expect, test } from "bun:test";
import { endTagged, findTagged, newTag } from "../../registry/processes/tags.ts";

test("a detached process is found even while it is changing program", async () => {
  const command = `setsid nohup ${"env ".repeat(10)}sleep 600 > /dev/null 2>&1 &`;
  const tags = Array.from({ length: 40 }, newTag);
  const missed = [];
  for (const tag of tags) {
    await Bun.spawn(["bash", "-c", command], { env: { PATH: process.env.PATH, [tag]: "1" } }).exited;
    if ((await findTagged(tag)).length === 0) missed.push(tag);
  }
  await Promise.all(tags.map(endTagged));
  expect(missed).toEqual([]);
});
