import { stat } from "node:fs/promises";
import { join } from "node:path";
import { userHome } from "../../config/settings-files.ts";
import type { Backend, Launch, Model } from "../contract.ts";
import { ModelUnavailable } from "../failures.ts";
import { Pool } from "../pool.ts";
import { OmpConversation } from "./conversation.ts";
import { LOG_IN, OmpHost } from "./host.ts";

const READ_AT_START = ["config.yml", "models.yml", ".env", "extensions"];

const hosts = new Pool(OmpHost.start);

/** A process that started before the user changed omp's settings gets no new agents. */
async function keyedBySettings(launch: Launch): Promise<Launch> {
  const { OMP_PROFILE, PI_CODING_AGENT_DIR } = launch.env;
  const root = join(userHome(launch.env), ".omp", OMP_PROFILE ? join("profiles", OMP_PROFILE) : "");
  const folder = PI_CODING_AGENT_DIR ?? join(root, "agent");
  const files = await Promise.all(READ_AT_START.map((name) => stat(join(folder, name)).catch(() => undefined)));
  return { ...launch, key: [launch.key, ...files.map((file) => file?.mtimeMs)].join() };
}

async function models(launch: Launch): Promise<Model[]> {
  try {
    return await hosts.use(await keyedBySettings(launch), (host) => host.request("models", {}));
  } catch (error) {
    if (error instanceof ModelUnavailable) return [];
    throw error;
  }
}

export const omp: Backend = {
  lacks: [],
  confinement: "command",
  models,
  loginProblem: async (launch) => ((await models(launch)).length > 0 ? undefined : `omp has no login. ${LOG_IN}`),
  sessions: async (launch, cwd) =>
    hosts.use(await keyedBySettings(launch), (host) => host.request("sessions", { cwd })),
  warm: async (launch, cwd) => hosts.use(await keyedBySettings(launch), (host) => host.request("warm", { cwd })),
  open: async (launch, opening) => OmpConversation.open(await hosts.lease(await keyedBySettings(launch)), opening),
};
