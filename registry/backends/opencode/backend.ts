import { existsSync } from "node:fs";
import { realpath } from "node:fs/promises";
import { join } from "node:path";
import { xdgFolder } from "../../config/settings-files.ts";
import { realHome } from "../../gate/bounds.ts";
import { AcpConversation } from "../acp/conversation.ts";
import { listSessions } from "../acp/session.ts";
import type { Backend, Conversation, Launch, Model, Opening, StoredSession } from "../contract.ts";
import { Pool } from "../pool.ts";
import { startOpenCode } from "./process.ts";
import { LOGIN, OpenCodeProfile } from "./profile.ts";
import { refusePlugins } from "./project-files.ts";

const pool = new Pool(startOpenCode);

function models(launch: Launch): Promise<Model[]> {
  return pool.use(launch, async (host) => {
    // Any request about a folder loads the shim for it, and this one stores nothing.
    await listSessions(host, host.folder);
    host.assertGated(host.folder);
    return await host.models;
  });
}

/** The real path of a folder that OpenCode may be told about. */
async function safeFolder({ env }: Launch, cwd: string): Promise<string> {
  const folder = await realpath(cwd);
  refusePlugins(folder, realHome(env));
  return folder;
}

function dataFolder({ env }: Launch): string {
  return join(xdgFolder("XDG_DATA_HOME", env), "opencode");
}

export const opencode: Backend = {
  lacks: [],
  confinement: "command",
  models,
  warm: models,
  async loginProblem(launch: Launch): Promise<string | undefined> {
    return (await models(launch)).length > 0 ? undefined : `OpenCode has no provider. ${LOGIN}`;
  },
  async sessions(launch: Launch, cwd: string): Promise<StoredSession[]> {
    // An OpenCode that has never run has no conversations, and its first start goes to the network.
    if (!existsSync(dataFolder(launch))) return [];
    const folder = await safeFolder(launch, cwd);
    return await pool.use(launch, (host) => listSessions(host, folder));
  },
  async open(launch: Launch, asked: Opening): Promise<Conversation> {
    const opening = { ...asked, cwd: await safeFolder(launch, asked.cwd) };
    opening.gate.letRead(join(dataFolder(launch), "tool-output"));
    const lease = await pool.lease(launch);
    return await AcpConversation.open(lease.host, opening, new OpenCodeProfile(lease, opening, launch.env));
  },
};
