import type { ThreadListParams } from "codex-protocol/v2";
import type { Backend, Launch, Model, StoredSession } from "../contract.ts";
import { Pool } from "../pool.ts";
import { AppServer } from "./app-server.ts";
import { CodexConversation } from "./conversation.ts";
import { effortsOf, providerKey } from "./user.ts";

const MOST_SESSIONS = 500;

const pool = new Pool(AppServer.start);

export const codex: Backend = {
  lacks: [],
  confinement: "command",

  async models(launch: Launch): Promise<Model[]> {
    const listed = await pool.use(launch, (server) => server.list("model/list", {}));
    return listed.map((model) => ({ id: model.model, efforts: effortsOf(model), priced: false }));
  },

  loginProblem: (launch, cwd) =>
    pool.use(launch, async (server) => {
      const key = await providerKey(server, cwd);
      if (key) return launch.env[key] ? undefined : `Codex's provider takes its key from ${key}. Set that variable.`;
      const { account, requiresOpenaiAuth } = await server.request("account/read", {});
      return requiresOpenaiAuth && !account ? "Codex is not logged in. Run `codex login`." : undefined;
    }),

  async sessions(launch: Launch, cwd: string): Promise<StoredSession[]> {
    // By default Codex leaves out `codex exec` runs and other providers' threads.
    const filter: ThreadListParams = {
      cwd,
      sortKey: "updated_at",
      sourceKinds: ["cli", "vscode", "exec", "appServer"],
      modelProviders: [],
    };
    const threads = await pool.use(launch, (server) => server.list("thread/list", filter, MOST_SESSIONS));
    return threads.map(({ id, name, preview, updatedAt }) => ({
      session_id: id,
      title: (name ?? preview) || undefined,
      updated: new Date(updatedAt * 1000).toISOString(),
    }));
  },

  warm: (launch) => pool.use(launch, async () => {}),
  open: async (launch, opening) => CodexConversation.open(await pool.lease(launch), opening),
};
