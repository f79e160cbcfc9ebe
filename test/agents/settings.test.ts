import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { hold, shell, tool, write } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";

const world = sharedWorld({ backends: ["omp"] });
const exists = (path) => existsSync(join(world.project, path));

test("send replaces the model, the check, the sandbox and the denylist, but not the config's rules", async () => {
  world.configure({ denylist: ["^touch users"] });
  const rules = { model: "main", verify: "true", sandbox: "read-only", denylist: ["^touch mine"] };
  await world.spawn("one", "Hello.", rules);
  const steps = world.script(write("written", "x"), shell("touch mine"), shell("touch users"));
  const args = ["--model", "spare", "--verify", "", "--sandbox", "workspace-write", "--denylist", "[]", "--json"];
  const result = JSON.parse((await world.cli(["send", "one", steps, ...args])).stdout);
  expect([result.model, world.seen().model, result.checks]).toEqual(["scripted/spare", "spare", undefined]);
  expect(["written", "mine", "users"].map(exists)).toEqual([true, true, false]);
});

test("a send that cannot be carried out names the argument, and changes nothing", async () => {
  const working = hold();
  await world.spawn("one", world.script(working), { background: true });
  await working.reached;
  const refusal = (more) => world.refusal("send", { agent_id: "one", message: "Go on.", ...more });
  expect(await refusal({ model: "no-such-model" })).toStartWith("model:");
  expect(await refusal({ denylist: ["("] })).toContain("denylist");
  expect(await refusal({ sync: true })).toContain("has no worktree");
  expect(await refusal({ allow: ["git push"], mode: "steer" })).toContain("allow: it is for a new turn");
  expect(await refusal({ verify: "true", message: undefined })).toContain("verify: that of a running turn");
  expect((await world.cli(["send", "one", "--network", "off", "--network", "a.test"])).stderr).toContain("combined");
  expect((await world.status("one")).queued).toBeUndefined();
  working.release();
});

test("an agent that waits for a lock is said to wait for its present holder", async () => {
  const options = { exclusive: [{ pattern: "build" }], background: true };
  const holds = { first: hold(), second: hold(), third: hold() };
  for (const [name, holding] of Object.entries(holds)) {
    await world.spawn(name, world.script(tool("exclusive_acquire", { pattern: "build" }), holding), options);
    await eventually(async () => (await world.status(name)).locks);
  }
  expect((await world.status("third")).activity).toContain("which first holds");
  holds.first.release();
  await holds.second.reached;
  const listed = (await world.call("list")).agents.find(({ agent_id }) => agent_id === "third");
  for (const view of [listed, await world.status("third")]) expect(view.activity).toContain("which second holds");
  holds.second.release();
  holds.third.release();
});

test("what the user changes in the config holds for an agent's next turn, and a call cannot turn the network back on", async () => {
  world.write({ "private/plan": "for nobody" });
  await world.spawn("one", "Hello.");
  world.configure({ hidden: ["private"], denylist: ["^touch later"], network: "off" });
  const { violations } = await world.send("one", world.script(shell("cat private/plan"), shell("touch later")));
  expect(violations).toEqual([expect.stringContaining("private/plan"), expect.stringContaining("touch later")]);
  expect(await world.refusal("send", { agent_id: "one", message: "Go", network: "open" })).toContain("only the user");
  for (const [tool, input] of [
    ["send", { agent_id: "one", message: "Go" }],
    ["spawn", { agent_id: "two" }],
  ])
    expect(await world.refusal(tool, { ...input, sandbox: "full-access" })).toContain("Only the user");
  world.configure({});
  await world.send("one", world.script(shell("cat private/plan")));
  expect(world.seen().results.at(-1)).toContain("for nobody");
});
