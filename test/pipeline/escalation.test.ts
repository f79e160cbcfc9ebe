import { expect, test } from "bun:test";
import { fixtures } from "../support/backends/index.ts";
import { hold, shell, write } from "../support/model/server.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { APPROVE, cast, isReviewer, make, reject } from "./cast.ts";

const world = sharedWorld({ backends: ["omp", "codex"] });
const { model: cheap, otherModel: strong } = fixtures.omp;
const MODELS = { model: cheap, escalate_model: strong };
const isStrong = ({ model }) => strong.endsWith(model);

test("of thirty items that are checked and reviewed, the three that fail escalate, all in under 3,000 characters", async () => {
  world.configure({ max_running: 6, trials: false });
  const hard = ["item3", "item14", "item27"];
  const escalated = new Map();
  world.model.otherwise = (request) => {
    if (isReviewer(request)) return APPROVE;
    const [, item] = /<<(.*?)>>/.exec(request.text);
    if (isStrong(request)) escalated.set(item, request.prompt);
    const content = hard.includes(item) && !isStrong(request) ? "wrong" : "right";
    return request.text.includes(`${content}-${item}`) ? "done" : write(`${item}.txt`, `${content}-${item}\n`);
  };
  const input = {
    agent_id: "all",
    initial_prompt: "Work on <<{item}>>.",
    each: Array.from({ length: 30 }, (_, index) => `item${index}`),
    ...MODELS,
    review: [`omp:${strong}`],
    verify: "grep -q right {item}.txt || { echo not yet; exit 1; }",
    budget: { tokens: 1_000_000 },
    background: true,
  };
  const started = await world.call("spawn", input);
  const waited = await world.call("wait");
  expect(waited.agents).toMatchObject([{ outcome: "completed", counts: { completed: 30 } }]);
  expect([...escalated.keys()].sort()).toEqual(hard.toSorted());
  expect(escalated.get("item3")).toMatch(/take this task over.*verify still fails.*not yet/s);
  expect(world.model.requests.filter(isReviewer).length).toBe(30);
  expect(JSON.stringify([input, started, waited]).length).toBeLessThan(3000);
});

test("a review that is not satisfied escalates once, and the stronger model has fresh tries", async () => {
  const seen = cast(world.model, { author: make("new\n"), reviewer: Array(8).fill(reject("Overflows.")) });
  expect(await world.spawn("author", "Add it.", { ...MODELS, review: ["omp"] })).toMatchObject({
    outcome: "failed",
    model: strong,
    fallback: expect.stringContaining(`${strong} took over from ${cheap}: The review still asks`),
    review: { rounds: 8 },
  });
  const taken = seen.author.filter(isStrong);
  expect(taken.length).toBe(4);
  expect(taken[0].prompt).toMatch(/take this task over.*Overflows\./s);
});

test("an escalate_model that cannot work is refused at spawn, and a provider's failure does not escalate", async () => {
  expect(await world.refusal("spawn", { agent_id: "a", escalate_model: "nothing" })).toStartWith("escalate_model: ");
  const failing = world.script({ status: 400, error: "Bad request" });
  expect(await world.spawn("a", failing, MODELS)).toMatchObject({ outcome: "failed", model: cheap });
});

test("a loop escalates to another backend, which keeps the agent when that turn is stopped", async () => {
  const taken = hold();
  world.model.otherwise = (request) => (cheap.endsWith(request.model) ? shell("echo again") : taken(request));
  const escalate_model = `codex:${fixtures.codex.model}`;
  await world.spawn("a", "Add the parser.", { model: cheap, escalate_model, background: true });
  expect((await taken.reached).text).toMatch(/Add the parser\..*take this task over.*echo again/s);
  const steered = await world.send("a", "Keep it short.", { mode: "steer", background: true });
  expect([steered.state, steered.queued]).toEqual(["running", undefined]);
  expect(await world.call("stop", { agent_id: "a", remove: false })).toMatchObject({ outcome: "aborted" });
  taken.release("Done.");
  expect(await world.send("a", "Go on.")).toMatchObject({ outcome: "completed", backend: "codex", text: "Done." });
});
