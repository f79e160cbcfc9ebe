import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { bunCommand } from "../../registry/processes/bun.ts";

export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
export const ms = (value) => `${value < 100 ? value.toFixed(1) : Math.round(value)} ms`;
export const mb = (value) => `${Math.round(value)} MB`;
export const times = (value) => `${value.toFixed(value < 10 ? 2 : 1)}×`;
export const over = (value) => `${value < 0 ? "" : "+"}${ms(value)}`;
export const range = (length) => Array.from({ length }, (_, index) => index);

/** A row for a time that should stay within `most` times its rival's. */
export function ratioRow(work, { ours, base }, rival, most) {
  return [
    work,
    ms(ours),
    `${rival}: ${ms(base)}`,
    times(ours / base),
    most ? `${most}×` : "",
    !most || ours / base <= most,
  ];
}

export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** The median time of each rival. They take turns, so that noise and a growing conversation weigh on all alike. */
export async function race(rivals, rounds, { warmUp = 2, between } = {}) {
  const taken = Object.fromEntries(Object.keys(rivals).map((name) => [name, []]));
  for (const round of range(warmUp + rounds)) {
    for (const [name, work] of Object.entries(rivals)) {
      const time = await timed(() => work(round));
      if (round >= warmUp) taken[name].push(time);
      await between?.();
    }
  }
  return Object.fromEntries(Object.entries(taken).map(([name, all]) => [name, median(all)]));
}

/** Runs a command to its end, and throws if it fails. */
export async function run(argv, { env, project }, stdin = "") {
  const child = Bun.spawn(argv, { env, cwd: project, stdio: [Buffer.from(stdin), "pipe", "pipe"] });
  const [stdout, stderr, code] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  if (code !== 0) throw new Error(`${argv.join(" ")} exited with ${code}: ${stderr}${stdout}`);
  return stdout;
}

/** Runs acpx on omp. */
export async function acpxIn(world) {
  const node = (await run(["node", "--version"], world)).trim();
  if (Number.parseInt(node.slice(1), 10) < 22) throw new Error(`acpx needs Node 22 on the PATH, and ${node} is there.`);
  return (...args) => run(["acpx", "--agent", "omp acp", "--approve-all", "--format", "quiet", ...args], world);
}

export function completed(result) {
  if (result.outcome !== "completed") throw new Error(`A turn did not complete: ${JSON.stringify(result)}`);
  return result;
}

function read(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "latin1");
  } catch {
    return "";
  }
}

const field = (pid, file, name) => Number(new RegExp(`^${name}:\\s+(\\d+)`, "m").exec(read(pid, file))?.[1] ?? 0);
const stat = (pid) => read(pid, "stat").split(") ").at(-1).split(" ");

export const residentMb = (pid) => field(pid, "status", "VmRSS") / 1024;
export const cpuMs = (pid) => Number(read(pid, "schedstat").split(" ")[0]) / 1e6;
export const wakeUps = (pid) => field(pid, "status", "voluntary_ctxt_switches");

/** The memory of processes and their descendants, with shared pages counted once. */
export function treeMb(...roots) {
  const children = Map.groupBy(readdirSync("/proc").map(Number).filter(Boolean), (pid) => Number(stat(pid)[1]));
  const family = new Set(roots);
  for (const pid of family) for (const child of children.get(pid) ?? []) family.add(child);
  return [...family].reduce((sum, pid) => sum + field(pid, "smaps_rollup", "Pss") / 1024, 0);
}

/** Samples the memory of all processes that have this home, until the function that it gives is called for the peak. */
export function peakMb(home) {
  const sample = () =>
    readdirSync("/proc")
      .filter((pid) => read(pid, "environ").includes(`HOME=${home}\0`))
      .reduce((sum, pid) => sum + field(pid, "smaps_rollup", "Pss") / 1024, 0);
  let peak = 0;
  const timer = setInterval(() => {
    peak = Math.max(peak, sample());
  }, 2000);
  return () => {
    clearInterval(timer);
    return Math.max(peak, sample());
  };
}

/** The row for the time of `status` on an agent while `work` runs. */
export async function statusDuring({ env, project }, agent, work) {
  const probe = Bun.spawn(bunCommand(join(import.meta.dir, "probe.ts"), agent), {
    env,
    cwd: project,
    stdio: ["pipe", "pipe", "pipe"],
  });
  await probe.stderr.getReader().read();
  await work().finally(() => probe.stdin.end());
  const taken = await probe.stdout.json();
  const nearWorst = taken[Math.floor(taken.length * 0.99)];
  const spread = [median(taken), nearWorst, taken.at(-1)].map(ms).join(", ");
  return ["`status` meanwhile: median, 99th percentile, worst", spread, "", "", "20 ms at the 99th", nearWorst < 20];
}
