import { stat } from "node:fs/promises";
import { join } from "node:path";
import { userHome } from "../../config/files.ts";
import type { Backend, Launch, Model } from "../contract.ts";
import { ModelUnavailable } from "../failures.ts";
import { OmpConversation } from "./conversation.ts";
import { LOG_IN } from "./host.ts";
import { Placement } from "./placement.ts";

const READ_AT_START = ["config.yml", "models.yml", "mcp.json", ".env"];

const placements = new Map<string, Placement>();

/** A process that started before the user changed omp's settings gets no new agents. */
async function placementOf(launch: Launch): Promise<Placement> {
  const { OMP_PROFILE, PI_CODING_AGENT_DIR } = launch.env;
  const root = join(userHome(launch.env), ".omp", OMP_PROFILE ? join("profiles", OMP_PROFILE) : "");
  const folder = PI_CODING_AGENT_DIR ?? join(root, "agent");
  const files = await Promise.all(READ_AT_START.map((name) => stat(join(folder, name)).catch(() => undefined)));
  const key = [launch.key, ...files.map((file) => file?.mtimeMs)].join();
  const placement = placements.get(key) ?? new Placement({ ...launch, key }, () => placements.delete(key));
  placements.set(key, placement);
  return placement;
}

async function models(launch: Launch, cwd: string): Promise<Model[]> {
  try {
    return await (await placementOf(launch)).ask(cwd, ({ id, host }) => host.line.order(id, "models", undefined));
  } catch (error) {
    if (error instanceof ModelUnavailable) return [];
    throw error;
  }
}

export const omp: Backend = {
  lacks: [],
  confinement: "command",
  models,
  loginProblem: async (launch, cwd) =>
    (await models(launch, cwd)).length > 0 ? undefined : `omp has no login. ${LOG_IN}`,
  sessions: async (launch, cwd) =>
    (await placementOf(launch)).ask(cwd, ({ id, host }) => host.line.order(id, "sessions", cwd)),
  open: async (launch, opening) => OmpConversation.open(await placementOf(launch), opening),
};
