import { join } from "node:path";
import { bunCommand } from "../../registry/processes/bun.ts";
import { packageRoot } from "../support/scratch.ts";
import { deleg8Command, startWorld } from "../support/world.ts";
import { mb, ms, over, race, residentMb, run, wakeUps } from "./measure.ts";

const QUIET_MS = 10_000;

export async function* starts() {
  await using world = await startWorld();
  const empty = join(world.root, "empty.ts");
  await Bun.write(empty, "");
  await world.call("list");
  const bareCall = JSON.stringify({
    cwd: world.project,
    tool_name: "Agent",
    tool_input: { description: "x", prompt: "x" },
  });
  const { base, hook, list } = await race(
    {
      base: () => run(bunCommand(empty), world),
      hook: () => run(["/bin/sh", join(packageRoot, "hooks", "run.sh"), "bare-task"], world, bareCall),
      list: () => run([...deleg8Command, "list"], world),
    },
    40,
  );
  const row = (work, ours, other, rival, most) => [
    work,
    ms(ours),
    `${rival}: ${ms(other)}`,
    over(ours - other),
    `+${most} ms`,
    ours - other <= most,
  ];
  yield row("The hook", hook, base, "empty script", 15);
  yield row("`deleg8 list`", list, base, "empty script", 40);

  const windows = [];
  const toToolList = (command) => async () => {
    windows.push(await world.connect({ command }));
    await windows.at(-1).client.listTools();
  };
  const servers = {
    ours: toToolList(deleg8Command),
    other: toToolList(bunCommand(join(import.meta.dir, "empty-server.ts"))),
  };
  const { ours, other } = await race(servers, 20, { between: () => windows.pop().close() });
  yield row("MCP start to tool list", ours, other, "empty server", 30);
}

export async function* idle() {
  await using world = await startWorld();
  await world.call("spawn", { agent_id: "a", initial_prompt: "Hello" });
  await world.call("stop", { agent_id: "a" });
  const daemon = await world.daemonPid();
  await Bun.sleep(2 * QUIET_MS);
  const before = wakeUps(daemon);
  await Bun.sleep(QUIET_MS);
  const [memory, woken] = [residentMb(daemon), wakeUps(daemon) - before];

  const control = Bun.spawn([process.execPath, "-e", "setTimeout(() => {}, 1e6)"], { cwd: "/" });
  await Bun.sleep(2 * QUIET_MS);
  const start = wakeUps(control.pid);
  await Bun.sleep(QUIET_MS);
  const [baseMemory, baseWoken] = [residentMb(control.pid), wakeUps(control.pid) - start];
  control.kill();
  yield ["Idle daemon, after a turn", mb(memory), `idle Bun: ${mb(baseMemory)}`, "", "61 MB", memory <= 61];
  yield [
    "Its wake-ups in 10 s",
    String(woken),
    `idle Bun: ${baseWoken}`,
    "",
    "none of its own",
    woken <= baseWoken + 1,
  ];
}
