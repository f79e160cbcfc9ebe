import { expect, test } from "bun:test";
import { scratch } from "../support/scratch.ts";
import { gatedAgent } from "./gated-agent.ts";

// The gate only gives its verdict here: nothing is run or fetched.
const refusedAmong = async (agent, actions) => {
  const verdicts = await Promise.all(actions.map((action) => agent.gate.admit(action)));
  return verdicts.map(({ allowed }) => !allowed);
};

test.each([false, true])("no package is published with the user's login (worktree: %p)", async (worktree) => {
  using place = scratch();
  await using agent = await gatedAgent(place, { worktree });
  const refused = ["npm publish", "cd x && cargo yank --version 1", "yarn npm publish", "pnpm --filter web publish"];
  refused.push("npm -w api publish", "yarn workspace a publish", "npx changeset publish", "python -m twine upload x");
  const commands = [...refused, "npm run publisher", "npm i publish", "pnpm --filter web test", "pnpm db:push"];
  const verdicts = await refusedAmong(
    agent,
    commands.map((command) => ({ kind: "command", command })),
  );
  expect(commands.filter((_, at) => verdicts[at])).toEqual(refused);
});

test("a web tool is refused the user's own network, but for the hosts that are named", async () => {
  using place = scratch();
  await using agent = await gatedAgent(place, { network: ["wiki.internal"] });
  const hosts = ["printer.local", "build.internal:8080", "wiki.internal", "example.com", "localhost:3000"];
  const actions = hosts.map((host) => ({ kind: "web", request: JSON.stringify({ url: `http://${host}/x` }) }));
  expect(await refusedAmong(agent, actions)).toEqual([true, true, false, false, false]);
});

test("a password in a URL is withheld, unless it is for this machine or a registry", async () => {
  using place = scratch();
  const variables = {
    DATABASE_URL: "postgres://u:made-up-1@db.example.com/x",
    MYSQL_PWD: "made-up-2",
    SLACK_WEBHOOK_URL: "https://example.com/made-up-3",
    TEST_DATABASE_URL: "postgres://u:kept-1@localhost/x",
    PIP_INDEX_URL: "https://u:kept-2@packages.example.com/simple",
  };
  await using agent = await gatedAgent(place, { env: { ...place.env, ...variables } });
  expect((await agent.run("env")).output.match(/(made-up|kept)-\d/g).sort()).toEqual(["kept-1", "kept-2"]);
});
