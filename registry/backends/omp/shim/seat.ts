import type { AgentSession, ExtensionContext } from "@oh-my-pi/pi-coding-agent";
import { MCPManager } from "@oh-my-pi/pi-coding-agent/mcp/manager";
import { atMost } from "../../../waiting.ts";
import type { Choice, Model, Prompt, StoredSession } from "../../contract.ts";
import type { Chosen, Claim, Ending, Orders } from "../protocol.ts";
import { gateSession, proveGate } from "./gate.ts";
import { store, takeSession } from "./isolation.ts";
import { watchLimits } from "./limits.ts";
import { report } from "./link.ts";
import { choose, defaultModel, listModels } from "./models.ts";
import { patch } from "./patch.ts";
import { SharedExtras } from "./shared.ts";
import { listSessions, restore, storeBeforeSending } from "./stored.ts";
import { Turn } from "./turn.ts";

const SERVER_START_MS = 10_000;

/** One omp session, as the daemon drives it. */
export class Seat implements Orders {
  readonly id: string;
  readonly #session: AgentSession;
  readonly #context: ExtensionContext;
  readonly #extras?: SharedExtras;
  #turn?: Turn;

  constructor(context: ExtensionContext, shared: boolean) {
    const session = takeSession(context.sessionManager);
    this.id = session.sessionManager.getSessionId();
    this.#session = session;
    this.#context = context;
    gateSession(session, this.id);
    storeBeforeSending(session);
    watchLimits(session, (limit) => this.#turn?.limited(limit));
    session.subscribe((event) => this.#turn?.hear(event));
    if (shared) this.#extras = new SharedExtras(session);
    else muteFirstListener(session);
  }

  async claim({ from, waited, model, effort }: Claim): Promise<{ session: string } & Chosen> {
    const session = this.#session;
    // A worktree may have been removed and made again under a spare.
    if (!this.#extras) process.chdir(session.sessionManager.getCwd());
    if (from) await restore(session, from);
    else model ??= defaultModel(session, this.#context.models.resolve("@default"));
    const chosen = await choose(session, { model, effort });
    if ("model" in chosen) {
      await this.#extras?.load();
      await awaitServers(session, this.#extras?.servers ?? MCPManager.instance());
      // This also reads the project's instructions again.
      if (waited) await session.refreshSkills();
      await Promise.all([proveGate(session), store(session.sessionManager)]);
    }
    return { session: session.sessionManager.getSessionId(), ...chosen };
  }

  choose(choice: Choice): Promise<Chosen> {
    return choose(this.#session, choice);
  }

  async prompt(prompt: Prompt): Promise<Ending> {
    this.#turn = new Turn(this.#session, (event) => report({ type: "event", seat: this.id, event }));
    return this.#turn.run(prompt).finally(() => {
      this.#turn = undefined;
    });
  }

  async steer(prompt: Prompt): Promise<boolean> {
    return this.#turn?.steer(prompt) ?? false;
  }

  async abort(): Promise<void> {
    this.#turn?.abort();
  }

  models(): Promise<Model[]> {
    return listModels(this.#session);
  }

  sessions(cwd: string): Promise<StoredSession[]> {
    return listSessions(cwd);
  }

  instructions(): string[] {
    return this.#extras?.instructions() ?? [];
  }

  async close(): Promise<void> {
    await this.#extras?.servers.disconnectAll();
  }
}

/** omp waits only 250 ms for a server, which would leave most out of the first turn. */
async function awaitServers(session: AgentSession, manager: MCPManager | undefined): Promise<void> {
  if (!manager) return;
  await atMost(SERVER_START_MS, manager.waitForPendingConnections());
  const tools = manager.getTools();
  if (tools.length > 0) await session.refreshMCPTools(tools);
}

/** The next to subscribe is rpc mode, which would print the whole reply so far for each piece of it. */
function muteFirstListener(session: AgentSession): void {
  patch(session, "subscribe", (subscribe) => () => {
    session.subscribe = subscribe;
    return () => {};
  });
}
