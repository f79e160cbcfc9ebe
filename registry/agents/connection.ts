import type { Conversation, Launch, Opening } from "../backends/contract.ts";
import { adapterFor, launchFor } from "../backends/installed.ts";
import { inBackground } from "../background.ts";
import type { Confinement } from "../gate/contract.ts";
import type { AgentGate } from "../gate/gate.ts";
import { log } from "../log.ts";
import { endTagged, newTag, type Tag } from "../processes/tags.ts";
import { messageOf, Refusal, rephrased } from "../refusal.ts";
import type { Config } from "../schemas/config.ts";
import type { Choice } from "../schemas/conversation.ts";
import type { Env } from "../schemas/home.ts";
import type { AgentRecord, Amendment } from "../store/records.ts";
import { fallBack, mayFallBack, settingFor, unlessOverdue } from "../turns/models.ts";
import { type Run, TURN_IS_OVER } from "../turns/run.ts";
import { callAgentTool } from "../turns/tool-handlers.ts";
import { unlessAborted } from "../waiting.ts";

/** Starts that were given up, by agent. The next start waits until they are closed: a conversation takes one writer. */
const abandoned = new Map<string, Promise<void>>();

interface ConnectionOwner {
  readonly record: AgentRecord;
  readonly config: Config;
  readonly run: Run | undefined;
  fallback?: string;
  newGate(env: Env, tag: Tag, confinement: Confinement): AgentGate;
  processLost(why: string): void;
  amend(change: Amendment): void;
}

interface OpenConversation {
  conversation: Conversation;
  gate: AgentGate;
  tag: Tag;
  launch: Launch;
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

  /** Gives a conversation with the agent's model or, if the backend cannot use that, with a fallback. */
  async open(sent: Launch, cwd: string, signal: AbortSignal): Promise<OpenConversation> {
    const { owner } = this;
    const { spec } = owner.record;
    const setting = settingFor(owner, sent);
    try {
      // The message may have been sent while the agent was on another backend.
      return await this.#reuseOrStart(spec.moved ? launchFor(spec.backend, setting) : sent, cwd, signal);
    } catch (error) {
      if (!mayFallBack(spec, error)) throw error;
      const { change, notice } = await fallBack(spec, setting, spec.choice.model, error.message, signal);
      owner.amend(change);
      owner.fallback = notice;
      return this.open(sent, cwd, signal).catch((second) => {
        throw rephrased(second, (why) => `${error.message} fallback_model: ${why}`);
      });
    }
  }

  /** The conversation that is open stays if it fits the launch and the agent's rules. */
  async #reuseOrStart(launch: Launch, cwd: string, signal: AbortSignal): Promise<OpenConversation> {
    const { spec } = this.owner.record;
    const present = this.#open;
    if (present?.launch.key === launch.key && present.gate.adopt(spec.rules, this.owner.run?.turn.record.allow)) {
      if (!Bun.deepEquals(present.choice, spec.choice))
        await unlessAborted(present.conversation.choose(spec.choice), signal);
      return Object.assign(present, { choice: spec.choice });
    }
    await this.close();
    const open = await this.#start(launch, cwd, signal);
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
    const open = { gate, tag, launch, choice: spec.choice };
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
        admit: async (action, signal) => {
          const reason = run()?.refuseCall();
          return reason ? { allowed: false, reason } : open.gate.admit(action, signal);
        },
        refuse: (reason) => open.gate.refuse(reason),
        confine: (needs) => open.gate.confine(needs),
        letRead: (folder) => open.gate.letRead(folder),
        allowsWeb: () => open.gate.allowsWeb(),
        hasFullAccess: () => open.gate.hasFullAccess(),
      },
      callTool: async (name, input) => {
        const running = run();
        const reason = running?.refuseCall();
        if (!running || reason) throw new Refusal("cancelled", reason ?? TURN_IS_OVER);
        return callAgentTool(running, open.gate, name, input);
      },
      emit: (event) => run()?.onEvent(event),
    };
  }
}
