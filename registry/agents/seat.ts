import type { Backend, Conversation, Launch, Opening } from "../backends/contract.ts";
import { adapterFor } from "../backends/installed.ts";
import { log } from "../log.ts";
import type { Confinement } from "../policy/contract.ts";
import { AgentGate } from "../policy/gate.ts";
import { endMarked, type Mark, newMark } from "../processes/marks.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { unlessAborted } from "../waiting.ts";
import type { Agent } from "./agent.ts";
import { callOwnTool } from "./own-tools.ts";

const OPEN_MS = 180_000;
const TURN_IS_OVER = "The turn has been stopped, so nothing more may run.";

export function gateFor(agent: Agent, env: Env, mark: Mark, confinement: Confinement): AgentGate {
  const { name, spec } = agent.record;
  const { locks, home } = agent.fleet;
  const { root, cwd } = agent.workspace(env);
  const projectRoot = spec.place.project.root;
  return new AgentGate({ agent: name, cwd, root, projectRoot, rules: spec.rules, locks, home, env, mark, confinement });
}

/** An agent's conversation while a process hosts it, with the gate that binds it. */
export class Seat {
  gate: AgentGate;
  conversation!: Conversation;
  readonly #mark: Mark = newMark();
  #rules: string;
  #closed?: Promise<void>;

  private constructor(
    private readonly agent: Agent,
    private readonly backend: Backend,
    private readonly launch: Launch,
  ) {
    this.gate = gateFor(this.agent, launch.env, this.#mark, this.backend.confinement);
    this.#rules = JSON.stringify(agent.record.spec.rules);
  }

  /** Opens the agent's conversation: the one that it has had, or else the one that it starts from. */
  static async open(agent: Agent, launch: Launch, signal: AbortSignal): Promise<Seat> {
    const { spec, session, heard } = agent.record;
    const seat = new Seat(agent, await adapterFor(spec.backend), launch);
    const start = (from: Opening["from"]): Promise<Conversation> => seat.backend.open(launch, seat.#opening(from));
    const resumed = session ? start({ session, fork: false }) : undefined;
    // A backend may have stored nothing of a conversation in which the model never answered.
    const opening = resumed?.catch((error) => (heard ? Promise.reject(error) : start(spec.from))) ?? start(spec.from);
    const overdue = AbortSignal.timeout(OPEN_MS);
    try {
      seat.conversation = await unlessAborted(opening, AbortSignal.any([signal, overdue]));
      return seat;
    } catch (error) {
      opening.then((late) => late.close()).catch(() => {});
      if (!overdue.aborted) throw error;
      throw new Refusal(`${spec.backend} did not start within ${OPEN_MS / 1000} s. See \`deleg8 daemon logs\`.`);
    }
  }

  /** Takes on the agent's present rules. False if those, or the launch, need the conversation to be opened afresh. */
  adapt(launch: Launch): boolean {
    if (launch.key !== this.launch.key) return false;
    const rules = JSON.stringify(this.agent.record.spec.rules);
    if (rules === this.#rules) return true;
    if (this.backend.confinement === "conversation") return false;
    this.gate = gateFor(this.agent, launch.env, this.#mark, this.backend.confinement);
    this.#rules = rules;
    return true;
  }

  /** Lets go of the conversation and ends all that the agent started. Never rejects. */
  close(): Promise<void> {
    this.#closed ??= this.conversation
      .close()
      .finally(() => endMarked(this.#mark))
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
      mark: this.#mark,
      gate: {
        admit: async (action, signal) =>
          run()?.stopped ? { allowed: false, reason: TURN_IS_OVER } : this.gate.admit(action, signal),
        refuse: (reason) => this.gate.refuse(reason),
        plan: () => this.gate.plan(),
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
