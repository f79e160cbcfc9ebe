import { afterEach, describe, expect, test } from "bun:test";
import { availableParallelism } from "node:os";
import { Admission, admission } from "../../registry/checks/admission.ts";
import { runCheck } from "../../registry/checks/run.ts";
import { Command } from "../../registry/processes/command.ts";
import { system } from "../../registry/processes/table.ts";
import { eventually, scratch } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";

const never = new AbortController().signal;
const SPIN = "while :; do :; done";

describe.each([...new Set([system.hasProc, false])])("with /proc: %p", (hasProc) => {
  const [had, commands] = [system.hasProc, []];
  afterEach(async () => {
    system.hasProc = had;
    await Promise.all(commands.splice(0).map((command) => command.end()));
  });
  async function start(admission, script) {
    const place = await admission.enter(script, never);
    commands.push(new Command(["bash", "-c", script], { cwd: "/", env: process.env, kept: 0 }));
    system.hasProc = hasProc;
    place.pid = commands.at(-1).pid;
    return place;
  }

  test("checks that sleep all run at once on one core", async () => {
    const admission = new Admission(1);
    const places = await Promise.all([1, 2, 3, 4].map(() => start(admission, "sleep 600")));
    expect(new Set(places.map(({ pid }) => pid)).size).toBe(4);
    for (const place of places) place[Symbol.dispose]();
  });

  test("a check waits while a busy one takes the core, and one that gives up leaves the queue", async () => {
    const admission = new Admission(1);
    const [idle, busy] = [await start(admission, "sleep 600"), await start(admission, `(${SPIN}) & ${SPIN}`)];
    await eventually(() => busy.load.now > 1.5);
    const [events, giveUp] = [[], new AbortController()];
    const cancelled = admission.enter("a", giveUp.signal, { onWait: () => events.push("a waits") });
    const next = admission.enter("b", never, { onWait: () => events.push("b waits") });
    giveUp.abort(new Error("Stopped"));
    await expect(cancelled).rejects.toThrow("Stopped");
    expect(events).toEqual(["a waits", "b waits"]);
    expect(Bun.peek.status(next)).toBe("pending");
    for (const place of [busy, idle]) place[Symbol.dispose]();
    (await next)[Symbol.dispose]();
  });
});

test("a trial starts before the checks that came earlier", async () => {
  const [admission, order] = [new Admission(1), []];
  const pass = async (name, entry) => {
    using _ = await admission.enter(name, never, entry);
    order.push(name);
  };
  await Promise.all([pass("a"), pass("b"), pass("c"), pass("trial", { goesFirst: true })]);
  expect(order).toEqual(["a", "b", "trial", "c"]);
});

const HOGS = `for n in $(seq ${8 * availableParallelism()}); do nice -n 19 bash -c '${SPIN}' & done; wait`;
const until = (file) => `until [ -e ${file} ]; do sleep 0.05; done`;

test.each([
  [true, true, 0],
  [true, false, 1],
  [false, true, 1],
])("a failed check runs again only after an overload (%p), and if it may (%p)", async (overload, mayRepeat, code) => {
  using place = scratch({ git: false });
  const gate = { admitCheck: () => ({ allowed: true }), options: { projectRoot: place.project } };
  const workspace = { cwd: place.project, explained: (output) => output };
  const command = `[ -e ran ] || { touch ran; ${until("fail")}; exit 1; }`;
  const check = runCheck({ gate, workspace, command, env: place.env, signal: never, mayRepeat });
  await eventually(() => place.exists("ran"));
  if (overload) {
    using hog = await admission.enter("hog", never);
    const running = new Command(["bash", "-c", HOGS], { cwd: "/", env: place.env, kept: 0 });
    hog.pid = running.pid;
    await eventually(() => hog.load.now > 3 * admission.cores).finally(() => running.end());
  }
  place.write({ fail: "" });
  expect((await check).exit_code).toBe(code);
});

test("an agent whose check waits for a core says so, and its clock stands still", async () => {
  await using world = await startWorld({ config: { stall_ms: 1 } });
  const spawn = (agent_id, verify) => world.call("spawn", { agent_id, initial_prompt: "Go", verify, background: true });
  const once = (agent_id, test) => eventually(() => world.call("status", { agent_id }).then((now) => test(now) && now));
  await spawn("hog", `touch spinning; ${HOGS}`);
  await eventually(() => world.exists("spinning"));
  // Until the load has been measured, a check may still start.
  let agents = 0;
  const { agent_id } = await eventually(async () => {
    await spawn(`a${++agents}`, "true");
    const now = await once(`a${agents}`, ({ outcome, activity }) => outcome || /free core/.test(activity));
    return !now.outcome && now;
  });
  await once("hog", ({ stalled }) => stalled);
  expect((await world.call("status", { agent_id })).stalled).toBeFalsy();
  await world.call("stop", { agent_id: "hog" });
  expect(await once(agent_id, ({ outcome }) => outcome)).toMatchObject({ outcome: "completed" });
});
