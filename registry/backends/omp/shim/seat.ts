import type { AgentSession, ExtensionContext } from "@oh-my-pi/pi-coding-agent";
import { MCPManager } from "@oh-my-pi/pi-coding-agent/mcp/manager";
import type { Choice, Model, Prompt, StoredSession } from "../../contract.ts";
import type { Chosen, Claim, Ending, Orders } from "../protocol.ts";
import { gateSession, proveGate } from "./gate.ts";
import { store, takeSession } from "./isolation.ts";
import { watchLimits } from "./limits.ts";
import { report } from "./link.ts";
import { awaitServers, startServers } from "./mcp.ts";
import { choose, defaultModel, listModels } from "./models.ts";
import { listSessions, restore } from "./stored.ts";
import { Turn } from "./turn.ts";

/** One omp session, as the daemon drives it. */
export class Seat implements Orders {
  readonly id: string;
  readonly #session: AgentSession;
  readonly #context: ExtensionContext;
  readonly #shared: boolean;
  #servers?: MCPManager;
  #turn?: Turn;

  constructor(context: ExtensionContext, shared: boolean) {
    const session = takeSession(context.sessionManager);
    this.id = session.sessionManager.getSessionId();
    this.#session = session;
    this.#context = context;
    this.#shared = shared;
    gateSession(session, this.id);
    watchLimits(session, (limit) => this.#turn?.limited(limit));
    session.subscribe((event) => this.#turn?.hear(event));
    if (!shared) muteFirstListener(session);
  }

  async claim({ from, waited, model, effort }: Claim): Promise<{ session: string } & Chosen> {
    const session = this.#session;
    if (from) await restore(session, from);
    else model ??= defaultModel(session, this.#context.models.resolve("@default"));
    const chosen = await choose(session, { model, effort });
    if ("model" in chosen) {
      if (this.#shared) this.#servers = await startServers(session);
      await awaitServers(session, this.#servers ?? MCPManager.instance());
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

  async close(): Promise<void> {
    await this.#servers?.disconnectAll();
  }
}

/** The next to subscribe is rpc mode, which would print the whole reply so far for each piece of it. */
function muteFirstListener(session: AgentSession): void {
  const { subscribe } = session;
  session.subscribe = () => {
    session.subscribe = subscribe;
    return () => {};
  };
}
