import type { Conversation, Launch, Opening } from "../backends/contract.ts";
import { ModelUnavailable } from "../backends/failures.ts";
import { adapterFor } from "../backends/installed.ts";
import { inBackground } from "../background.ts";
import type { Confinement } from "../gate/contract.ts";
import type { AgentGate } from "../gate/gate.ts";
import { log } from "../log.ts";
import { endTagged, newTag, type Tag } from "../processes/tags.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { Choice } from "../schemas/conversation.ts";
import type { Env } from "../schemas/home.ts";
import type { AgentRecord } from "../store/records.ts";
import { fallBack, mayFallBack, unlessOverdue } from "../turns/models.ts";
import type { Run } from "../turns/run.ts";
import { callAgentTool } from "../turns/tool-handlers.ts";
import { unlessAborted } from "../waiting.ts";

const TURN_IS_OVER = "The turn has been stopped, so nothing more may run.";

/** Starts that were given up, by agent. The next start waits until they are closed: a conversation takes one writer. */
const abandoned = new Map<string, Promise<void>>();

interface ConnectionOwner {
  readonly record: AgentRecord;
  readonly run: Run | undefined;
  fallback?: string;
  newGate(env: Env, tag: Tag, confinement: Confinement): AgentGate;
  processLost(why: string): void;
  updateSpec(change: Pick<AgentRecord["spec"], "choice" | "fallback">): void;
}

interface OpenConversation {
  conversation: Conversation;
  gate: AgentGate;
  tag: Tag;
  launchKey: string;
  /** The model and effort that were last asked for. */
  choice: Choice;
}

/** An agent's link to its backend: the conversation while a process hosts it, and the gate that judges its calls. */
export class Connection {
  #open?: OpenConversation;
  #closing: Promise<void> = Promise.resolve();

  constructor(private readonly owner: ConnectionOwner) {}

  get conversation(): Conversation | undefined {
    return this.#open?.conversation;
  }

  /** Gives the conversation that is open if it fits the launch and the agent's rules, and else opens it afresh. */
  async open(launch: Launch, cwd: string, signal: AbortSignal): Promise<OpenConversation> {
    const { spec } = this.owner.record;
    const present = this.#open;
    if (present?.launchKey === launch.key && present.gate.adopt(spec.rules, this.owner.run?.turn.record.allow)) {
      if (!Bun.deepEquals(present.choice, spec.choice))
        await unlessAborted(present.conversation.choose(spec.choice), signal);
      return Object.assign(present, { choice: spec.choice });
    }
    await this.close();
    const open = await this.#start(launch, cwd, signal).catch(async (error) => {
      if (!mayFallBack(spec, error)) throw error;
      const { change, notice } = await fallBack(spec, launch, spec.choice.model, error.message, signal);
      this.owner.updateSpec(change);
      this.owner.fallback = notice;
      return this.#start(launch, cwd, signal).catch((second) => {
        throw second instanceof ModelUnavailable
          ? new Refusal("no_model", `${error.message} fallback_model: ${second.message}`)
          : second;
      });
    });
    // The process may be gone already, so this is set before its loss is listened for.
    this.#open = open;
    open.conversation.lost
      .then((why) => this.#open === open && this.owner.processLost(why))
      .catch((error) => log(messageOf(error)));
    return open;
  }

  /** Ends all that the agent started. The conversation stays resumable. Never rejects. */
  close(): Promise<void> {
    const open = this.#open;
    if (open) {
      this.#closing = open.conversation
        .close()
        // biome-ignore lint/nursery/noMisusedPromises: finally does wait for it.
        .finally(() => endTagged(open.tag))
        .finally(() => open.gate.close())
        .catch((error) => log(`closing ${this.owner.record.name}: ${messageOf(error)}`));
    }
    this.#open = undefined;
    return this.#closing;
  }

  /** Resumes the conversation that the agent has had, or else opens the one that it starts from. */
  async #start(launch: Launch, cwd: string, signal: AbortSignal): Promise<OpenConversation> {
    const { key, spec, session, hasReplied, model } = this.owner.record;
    const backend = await adapterFor(spec.backend);
    const [tag, { confinement }] = [newTag(), backend];
    const gate = this.owner.newGate(launch.env, tag, confinement);
    gate.adopt(spec.rules, this.owner.run?.turn.record.allow);
    const open = { gate, tag, launchKey: launch.key, choice: spec.choice };
    const choice = { model: spec.choice.model ?? (hasReplied ? model : undefined), effort: spec.choice.effort };
    const start = (from = spec.from): Promise<Conversation> =>
      backend.open(launch, { ...choice, cwd, from, tag, ...this.#callbacks(open) });
    const starting = Promise.resolve(abandoned.get(key)).then(() => {
      signal.throwIfAborted();
      // A backend may have stored nothing of a conversation in which the model never answered.
      return session
        ? start({ session, fork: false }).catch((error) => (hasReplied ? Promise.reject(error) : start()))
        : start();
    });
    try {
      return Object.assign(open, { conversation: await unlessOverdue(spec, starting, signal) });
    } catch (error) {
      const closing = starting.then((late) => late.close()).finally(() => gate.close());
      const closed = unlessOverdue(spec, closing).catch(() => {});
      abandoned.set(key, closed);
      inBackground(closed.then(() => abandoned.get(key) === closed && abandoned.delete(key)));
      throw error;
    }
  }

  /** A conversation that has been closed no longer reaches the running turn. */
  #callbacks(open: { gate: AgentGate }): Pick<Opening, "gate" | "callTool" | "emit"> {
    const run = (): Run | undefined => (this.#open === open ? this.owner.run : undefined);
    return {
      gate: {
        admit: async (action, signal) =>
          run()?.admitsCall() === false ? { allowed: false, reason: TURN_IS_OVER } : open.gate.admit(action, signal),
        refuse: (reason) => open.gate.refuse(reason),
        confine: (needs) => open.gate.confine(needs),
        letRead: (folder) => open.gate.letRead(folder),
        allowsWeb: () => open.gate.allowsWeb(),
        hasFullAccess: () => open.gate.hasFullAccess(),
      },
      callTool: async (name, input) => {
        const running = run();
        if (!running?.admitsCall()) throw new Refusal("cancelled", TURN_IS_OVER);
        return callAgentTool(running, open.gate, name, input);
      },
      emit: (event) => run()?.onEvent(event),
    };
  }
}
