import { expect, test } from "bun:test";
import { INSTALL } from "../../registry/config/programs.ts";
import { devDependencies } from "../package.json";

test("each install command names the version that the tests run", () => {
  const pinned = Object.entries(devDependencies).map(([name, version]) => `${name}@${version}`);
  for (const command of Object.values(INSTALL)) expect(pinned).toContain(command.split(" ").at(-1));
});
