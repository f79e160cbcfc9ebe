import { type BuiltIn, INSTALL } from "../config/programs.ts";
import { versionOf } from "../processes/version.ts";
import { Refusal, rephrased } from "../refusal.ts";
import type { Backend, Launch } from "./contract.ts";
import { ModelUnavailable } from "./failures.ts";

/** When a backend does not start and is not the version that deleg8 is tested with, the refusal says so. */
export function explainingVersion(name: BuiltIn, backend: Backend): Backend {
  const known = INSTALL[name].split("@").at(-1);

  async function explain(launch: Launch, error: unknown): Promise<never> {
    if (!(error instanceof Error) || error instanceof ModelUnavailable) throw error;
    const found = await versionOf(launch.command, launch.env).catch(() => undefined);
    const advice = `\nThis is ${name} ${found}. deleg8 is known to work with ${known}: ${INSTALL[name]}`;
    if (!found || found === known) throw error;
    const refusal = error instanceof Refusal ? error : new Refusal("backend_failed", error.message);
    throw rephrased(refusal, (why) => why + advice);
  }

  return {
    ...backend,
    models: (launch, cwd) => backend.models(launch, cwd).catch((error) => explain(launch, error)),
    loginProblem: (launch, cwd) => backend.loginProblem(launch, cwd).catch((error) => explain(launch, error)),
    open: (launch, opening) => backend.open(launch, opening).catch((error) => explain(launch, error)),
  };
}
