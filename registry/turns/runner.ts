import type { Launch } from "../backends/contract.ts";
import { launchFor, type Setting } from "../backends/installed.ts";
import type { Env } from "../schemas/home.ts";
import { isRemote } from "../schemas/machines.ts";
import type { Allowed } from "../schemas/rules.ts";
import type { Spec } from "../store/records.ts";
import { type OutOfQuota, runTurn } from "./course.ts";
import { RemoteTurn } from "./remote.ts";
import { type RemoteServices, refuseSecretCommands } from "./remote-order.ts";
import { cleanUp, fetchLateWork } from "./remote-removal.ts";
import type { Run, RunOwner } from "./run.ts";
import type { Ending } from "./turn.ts";

/** What runs an agent's turns. When one has ended, its result, transcript and files are here, wherever it ran. */
export interface Runner {
  launch(backend: string, setting: Setting): Launch;
  /** Refuses the commands of a spec, or of one turn's `allow`, that it could not run as they are written. */
  checkCommands?(spec: Spec, allow: Allowed | undefined, setting: Setting): Promise<void>;
  /** Never rejects. */
  run(run: Run, services: RemoteServices): Promise<Ending | OutOfQuota>;
  /** Before an agent is removed: brings in what its programs have written since its last turn. */
  fetchLateWork?(agent: RunOwner, env: Env, services: RemoteServices): Promise<void>;
  /** After an agent is removed: deletes what the runner kept for it. */
  cleanUp?(agent: RunOwner, env: Env, services: RemoteServices): Promise<void>;
}

const thisMachine: Runner = { launch: launchFor, run: runTurn };

const anotherMachine: Runner = {
  // The backend need not be installed here.
  launch: (_, { env, home }) => ({ command: [], env, home, key: Bun.SHA256.hash(JSON.stringify(env), "hex") }),
  checkCommands: refuseSecretCommands,
  run: (run, services) => new RemoteTurn(run, services).course(),
  fetchLateWork,
  cleanUp,
};

export function runnerOf(spec: Pick<Spec, "machine">): Runner {
  return isRemote(spec) ? anotherMachine : thisMachine;
}
