import { availableParallelism } from "node:os";
import { hold } from "../../support/model/server.ts";
import { startWorld } from "../../support/world.ts";
import { completed, ms, range, timed, times } from "../measure.ts";

const AGENTS = Number(process.env.AGENTS ?? 100);
/** Each fails if it takes ten times as long as it does alone, as a test with a time limit does. */
const CHECKS = {
  "computes for 0.5 s": "timeout 5 node -e 'while (process.cpuUsage().user < 5e5) for (let n = 0; n < 1e6; n++);'",
  "sleeps for 10 s": "timeout 100 sleep 10",
};

/** The time from when the first agents finish their replies until all checks have passed, with `atOnce` let through at a time. */
async function timeOf(verify, atOnce) {
  await using world = await startWorld({ config: { max_running: AGENTS } });
  const holds = range(AGENTS).map(hold);
  const turns = holds.map((step, index) =>
    world.call("spawn", { agent_id: `a${index}`, initial_prompt: world.model.script(step), verify }),
  );
  await Promise.all(holds.map(({ reached }) => reached));
  const queue = holds.entries();
  return await timed(() =>
    Promise.all(
      range(atOnce).map(async () => {
        for (const [index, step] of queue) {
          step.release();
          if (completed(await turns[index]).checks[0].tries > 1) throw new Error("A check failed.");
        }
      }),
    ),
  );
}

/** All agents reach `verify` at once, beside the same agents let through a fixed number at a time. */
export async function* crowd() {
  const cores = availableParallelism();
  const [[computes, busy], [sleeps, idle]] = Object.entries(CHECKS);
  const row = (what, ours, base, beside) => [
    `${AGENTS} agents reach a \`verify\` that ${what}`,
    ms(ours),
    `${beside}: ${ms(base)}`,
    times(ours / base),
    "1×",
    ours <= base,
  ];
  const fixed = [];
  for (const atOnce of [cores, 2 * cores]) fixed.push([await timeOf(busy, atOnce), atOnce]);
  const [best, atOnce] = fixed.sort(([a], [b]) => a - b)[0];
  yield row(computes, await timeOf(busy, AGENTS), best, `${atOnce} at a time`);
  const plain = () => Promise.all(range(AGENTS).map(() => Bun.spawn(["bash", "-c", idle]).exited));
  yield row(sleeps, await timeOf(idle, AGENTS), await timed(plain), "all at once, with no agents");
}
