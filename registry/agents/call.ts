import type { Setting } from "../backends/installed.ts";
import type { Caller } from "../schemas/caller.ts";
import type { Fleet } from "./fleet.ts";
import type { Supervisor } from "./supervisor.ts";

/** One call of one operation. */
export interface Call {
  /** The client keeps it when it tries the call again after a lost connection. */
  id: string;
  /** The id of the turn that the caller means, if it named one. */
  turn?: number;
  caller: Caller;
  supervisor: Supervisor;
  fleet: Fleet;
  /** Why the config could not be read, if it could not. */
  configProblem: unknown;
  /** The caller is one of the agents' own processes, for which no notice is meant. */
  fromAgent: boolean;
  /** Fires when the caller cancels the call. */
  cancelled: AbortSignal;
  /** Fires then too, and when the caller stops waiting or its connection is lost. */
  gone: AbortSignal;
  /** A call that waits sets this to say what for. */
  progress?: () => string;
}

/** For calls that start something, which must not go ahead on a config that could not be read. */
export function settingOf({ configProblem, fleet, caller }: Call): Setting {
  if (configProblem) throw configProblem;
  return { config: fleet.config, env: caller.env, home: fleet.home, root: fleet.root };
}
