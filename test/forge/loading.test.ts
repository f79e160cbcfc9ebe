import { expect, test } from "bun:test";
import { packageRoot } from "../support/scratch.ts";

test("the daemon loads no forge client until a project has a pull request", () => {
  const loads = (file) => {
    const script = `await import("./${file}"); console.log(Object.keys(require.cache).some((path) => path.includes("@octokit")))`;
    return `${Bun.spawnSync([process.execPath, "-e", script], { cwd: packageRoot }).stdout}`.trim();
  };
  expect([loads("server/daemon/handlers.ts"), loads("registry/forge/publish.ts")]).toEqual(["false", "true"]);
});
