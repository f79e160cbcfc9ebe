import type { AgentSession, ExtensionAPI } from "@oh-my-pi/pi-coding-agent";
import { MCPManager } from "@oh-my-pi/pi-coding-agent/mcp";
import type { ConversationRef, ShimMethods } from "../protocol.ts";
import { choose, listModels, loadUserProviders } from "./models.ts";
import { GatedSession } from "./session.ts";
import { listSessions, type Sdk } from "./stored.ts";
import { serve } from "./to-daemon.ts";

/** omp loads this once, into a session of its own. Conversations take their settings and logins from that session. */
export default async function extension(omp: ExtensionAPI): Promise<void> {
  const ready = Promise.withResolvers<ShimMethods>();
  const [keepProviders] = await Promise.all([loadUserProviders(omp), serve(ready.promise)]);

  omp.on("session_start", () => {
    ready.resolve(
      Promise.try(() => {
        const main = omp.pi.AgentRegistry.global().get(omp.pi.MAIN_AGENT_ID)?.session;
        if (!main) throw new Error("omp did not register its session.");
        keepProviders(main.modelRegistry);
        // Each conversation starts the user's MCP servers in its own folder.
        MCPManager.instance()?.disconnectAll().catch(console.error);
        return methods(omp.pi, main);
      }),
    );
  });
}

function methods(sdk: Sdk, main: AgentSession): ShimMethods {
  const sessions = new Map<number, GatedSession>();

  function find({ conversation }: ConversationRef): GatedSession {
    const found = sessions.get(conversation);
    if (!found) throw new Error("omp has closed the conversation.");
    return found;
  }

  return {
    ping: async () => {},
    warm: ({ cwd }) => GatedSession.warm(sdk, main, cwd),
    models: () => listModels(main),
    sessions: ({ cwd }) => listSessions(sdk, cwd),
    open: async (request) => {
      const session = await GatedSession.create(sdk, main, request);
      sessions.set(request.conversation, session);
      return await session.begin(request);
    },
    choose: (params) => choose(find(params).session, params),
    prompt: (params) => find(params).prompt(params),
    steer: async (params) => find(params).run?.steer(params) ?? false,
    abort: async (params) => find(params).run?.abort(),
    close: (params) =>
      find(params)
        .close()
        .finally(() => sessions.delete(params.conversation)),
  };
}
