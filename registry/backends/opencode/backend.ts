import { realpath } from "node:fs/promises";
import { AcpConversation } from "../acp/conversation.ts";
import { listSessions } from "../acp/session.ts";
import type { Backend, Launch, Model } from "../contract.ts";
import { Pool } from "../pool.ts";
import { type OpenCode, startOpenCode } from "./process.ts";
import { LOGIN, OpenCodeProfile } from "./profile.ts";

const pool = new Pool<OpenCode>();

function borrow<T>(launch: Launch, work: (host: OpenCode) => Promise<T>): Promise<T> {
  return pool.use(launch.key, () => startOpenCode(launch), work);
}

function models(launch: Launch, cwd: string): Promise<Model[]> {
  return borrow(launch, async (host) => {
    // Any request about a folder loads the shim for it, and this one stores nothing.
    await listSessions(host.acp, cwd);
    host.assertGated(await realpath(cwd));
    return await host.models;
  });
}

export const opencode: Backend = {
  lacks: [],
  confinement: "command",
  models,
  async loginProblem(launch, cwd) {
    return (await models(launch, cwd)).length > 0 ? undefined : `OpenCode has no provider. ${LOGIN}`;
  },
  sessions: (launch, cwd) => borrow(launch, ({ acp }) => listSessions(acp, cwd)),
  async open(launch, asked) {
    const opening = { ...asked, cwd: await realpath(asked.cwd) };
    const lease = await pool.lease(launch.key, () => startOpenCode(launch));
    return await AcpConversation.open(lease.host.acp, opening, new OpenCodeProfile(lease, opening));
  },
};
