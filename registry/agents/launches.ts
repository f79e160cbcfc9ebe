import type { Launch } from "../backends/contract.ts";
import { loadConfig } from "../config/load.ts";
import type { Caller } from "../schemas/caller.ts";
import type { Config } from "../schemas/config.ts";
import { redactError, secretsOf } from "../secrets.ts";
import { runnerOf } from "../turns/runner.ts";
import { launchName } from "../turns/turn.ts";
import type { Fleet } from "./fleet.ts";

/** A launch holds its caller's keys, so it is never stored. This is how turns get theirs back after a restart. */

/** The launches of open turns, as they go from one daemon to the next: by the turn's label, or by its id if it has none. */
export type OpenLaunches = Record<string, Omit<Launch, "home"> & { limits?: Config }>;

/** Takes the launches that the last daemon or its watchdog has handed on. */
export async function inheritLaunches(fleet: Fleet, launches: OpenLaunches): Promise<void> {
  const names = [
    ...fleet.store.pullRequests.followed(fleet.root).map(({ label }) => label),
    ...fleet.recovered.map(launchName),
  ];
  const { env, limits = {} } = names.map((name) => launches[name]).findLast(Boolean) ?? {};
  if (env && !fleet.attended) {
    const config = await loadConfig(fleet.root, env, fleet.home).catch(() => fleet.config);
    if (!fleet.attended) Object.assign(fleet, { config: { ...config, ...limits }, limits, env, attended: true });
  }
  for (const { env } of new Set(Object.values(launches))) secretsOf(fleet.root).learnEnv(env);
  for (const turn of fleet.live.values().flatMap(({ queue }) => queue.waiting)) {
    const launch = launches[launchName(turn.record)];
    if (launch) turn.launch = { ...launch, home: fleet.home };
  }
}

/** Gives a caller's environment to the waiting turns that lost theirs: to its own, or with `others` to all. */
export function bringEnvironment(fleet: Fleet, { env, window }: Caller, others: boolean, configProblem: unknown): void {
  const launches = new Map<string, Launch>();
  for (const agent of fleet.live.values()) {
    const { spec } = agent.record;
    for (const turn of agent.queue.waiting) {
      if (turn.launch || !(others || turn.record.handedOver || turn.record.window.pid === window.pid)) continue;
      try {
        if (configProblem && !turn.record.handedOver) throw configProblem;
        turn.launch = launches.getOrInsertComputed(`${spec.backend} ${spec.machine}`, () =>
          runnerOf(spec).launch(spec.backend, { ...fleet, env }),
        );
      } catch (error) {
        turn.launchProblem = redactError(error);
        break;
      }
    }
  }
}
