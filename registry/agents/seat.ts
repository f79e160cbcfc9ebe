import type { Backend, Conversation, Launch, Opening } from "../backends/contract.ts";
import { adapterFor } from "../backends/installed.ts";
import type { Confinement } from "../gate/contract.ts";
import { AgentGate } from "../gate/gate.ts";
import { log } from "../log.ts";
import { endTagged, newTag, type Tag } from "../processes/tags.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import type { Agent } from "./agent.ts";
import { unlessOverdue } from "./models.ts";
import { callOwnTool } from "./own-tools.ts";

const TURN_IS_OVER = "The turn has been stopped, so nothing more may run.";

/** Starts that were given up, by agent. The next one waits for that, since a conversation takes one writer. */
const abandoned = new Map<string, Promise<void>>();

export function gateFor(agent: Agent, env: Env, tag: Tag, confinement: Confinement): AgentGate {
  const { name, spec } = agent.record;
  const { locks, home } = agent.fleet;
  const { root, cwd } = agent.workspace(env);
  const projectRoot = spec.place.project.root;
  return new AgentGate({ agent: name, cwd, root, projectRoot, rules: spec.rules, locks, home, env, tag, confinement });
}

/** An agent's conversation while a process hosts it, with the gate that binds it. */
export class Seat {
  gate: AgentGate;
  conversation!: Conversation;
  readonly #tag: Tag = newTag();
  #rules: string;
  #closed?: Promise<void>;

  private constructor(
    private readonly agent: Agent,
    private readonly backend: Backend,
    private readonly launch: Launch,
  ) {
    this.gate = gateFor(this.agent, launch.env, this.#tag, this.backend.confinement);
    this.#rules = JSON.stringify(agent.record.spec.rules);
  }

  /** Opens the agent's conversation: the one that it has had, or else the one that it starts from. */
  static async open(agent: Agent, launch: Launch, signal: AbortSignal): Promise<Seat> {
    const { key, spec, session, heard } = agent.record;
    const seat = new Seat(agent, await adapterFor(spec.backend), launch);
    const start = (from: Opening["from"]): Promise<Conversation> => seat.backend.open(launch, seat.#opening(from));
    // A backend may have stored nothing of a conversation in which the model never answered.
    const resume = (session: string): Promise<Conversation> =>
      start({ session, fork: false }).catch((error) => (heard ? Promise.reject(error) : start(spec.from)));
    const opening = Promise.resolve(abandoned.get(key)).then(() => {
      signal.throwIfAborted();
      return session ? resume(session) : start(spec.from);
    });
    try {
      seat.conversation = await unlessOverdue(spec, opening, signal);
      return seat;
    } catch (error) {
      const closing = opening.then((late) => late.close());
      const closed = unlessOverdue(spec, closing).catch(() => {});
      abandoned.set(key, closed);
      void closed.then(() => abandoned.get(key) === closed && abandoned.delete(key));
      throw error;
    }
  }

  /** Takes on the agent's present rules. False if those, or the launch, need the conversation to be opened afresh. */
  adapt(launch: Launch): boolean {
    if (launch.key !== this.launch.key) return false;
    const rules = JSON.stringify(this.agent.record.spec.rules);
    if (rules === this.#rules) return true;
    if (this.backend.confinement === "conversation") return false;
    this.gate = gateFor(this.agent, launch.env, this.#tag, this.backend.confinement);
    this.#rules = rules;
    return true;
  }

  /** Lets go of the conversation and ends all that the agent started. Never rejects. */
  close(): Promise<void> {
    this.#closed ??= this.conversation
      .close()
      .finally(() => endTagged(this.#tag))
      .catch((error) => log(`closing ${this.agent.record.name}: ${messageOf(error)}`));
    return this.#closed;
  }

  #opening(from: Opening["from"]): Opening {
    const { agent } = this;
    const { choice } = agent.record.spec;
    const run = (): Agent["run"] => (agent.seat === this ? agent.run : undefined);
    return {
      model: choice.model ?? (agent.record.heard ? agent.record.model : undefined),
      effort: choice.effort,
      cwd: agent.workspace(this.launch.env).cwd,
      from,
      tag: this.#tag,
      gate: {
        admit: async (action, signal) =>
          run()?.stopped ? { allowed: false, reason: TURN_IS_OVER } : this.gate.admit(action, signal),
        refuse: (reason) => this.gate.refuse(reason),
        confine: (needs) => this.gate.confine(needs),
      },
      callTool: async (name, input) => {
        const running = run();
        if (!running || running.stopped) throw new Refusal(TURN_IS_OVER);
        return callOwnTool(running, this.gate, name, input);
      },
      emit: (event) => run()?.hear(event),
    };
  }
}
