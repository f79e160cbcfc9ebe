import type { BackendEvent, Conversation, Launch, TurnEnd } from "../backends/contract.ts";
import { inBackground } from "../background.ts";
import { defaults } from "../config/defaults.ts";
import type { AgentGate } from "../gate/gate.ts";
import { log } from "../log.ts";
import { messageOf, problemOf, type Refusal } from "../refusal.ts";
import type { Config } from "../schemas/config.ts";
import type { Prompt } from "../schemas/conversation.ts";
import type { Env } from "../schemas/home.ts";
import type { FrameBody, LockEvent } from "../schemas/results.ts";
import { type Secrets, secretsOf } from "../secrets.ts";
import type { Predecessor } from "../store/dependencies.ts";
import type {
  AgentFacts,
  AgentRecord,
  Amendment,
  Notice,
  Spec,
  Spent,
  TurnProgress,
  TurnRecord,
} from "../store/records.ts";
import { duration } from "../text.ts";
import { outcomeOf } from "../worktrees/work.ts";
import type { Workspace } from "../worktrees/workspace.ts";
import { Clock } from "./clock.ts";
import { LoopWatch } from "./loops.ts";
import { plain, stopRepeating } from "./prompts.ts";
import { Transcript } from "./transcript.ts";
import { type Ending, failure, type Turn } from "./turn.ts";
import { toSpent } from "./usage.ts";

/** How long a backend has to end a turn when asked, before its conversation is closed. */
const ABORT_MS = 3000;
const KEPT_VIOLATIONS = 100;
export const TURN_IS_OVER = "The turn has been stopped, so nothing more may run.";

/** What is working on the turn's message: a conversation, or the daemon of another machine. */
type Worker = Pick<Conversation, "steer" | "abort">;

/** What a turn works with. */
export interface Prepared {
  conversation: Conversation;
  gate: AgentGate;
  workspace: Workspace;
}

/** All that a running turn may ask of its agent. */
export interface RunOwner {
  readonly record: AgentRecord;
  readonly config: Config;
  workspace(env: Env): Workspace;
  /** The agents that it comes `after`, and what it is to be told of them. Both are empty once it has been briefed. */
  predecessors(): Predecessor[];
  reports(): string[];
  markBriefed(): void;
  /** Makes the working tree ready. A new worktree gets the files of `copy`, and then `setup` runs in it. */
  prepareFiles(launch: Launch, signal: AbortSignal, steps: Pick<Spec, "copy" | "setup">): Promise<Workspace>;
  /** Makes the working tree ready, and opens the conversation unless it is open. */
  prepare(launch: Launch, signal: AbortSignal): Promise<Prepared>;
  /** Closes the conversation, and ends what the agent started. No turn starts until that is done. */
  disconnect(): void;
  /** If the change cannot be stored, nothing has changed. */
  amend(change: Amendment): void;
  /** This and the next two change only memory. The next `save` stores the change. */
  update(facts: AgentFacts): void;
  updateSpec(change: Partial<Pick<Spec, "choice" | "fallback" | "machine">>): void;
  updateTurn(turn: TurnRecord, progress: TurnProgress): void;
  /** Stores the agent's record and the turn's, as they now stand. */
  save(turn: TurnRecord): void;
  /** Stores that the model may have seen the turn's message, so that it is never sent again. */
  markDelivered(turn: TurnRecord): void;
  /** Counts usage, and stops the turns whose budget it has used up. */
  spend(turn: TurnRecord, spent: Spent, model?: string): void;
  /** Gives the frame's size. */
  addFrame(turn: TurnRecord, body: FrameBody): number;
  /** Leaves a notice for the window that sent the turn. */
  notify(turn: TurnRecord, kind: Notice["kind"], text: string): void;
}

/** A turn while it runs: the backend's events, how it is stopped, and the messages steered into it. */
export class Run {
  readonly transcript: Transcript;
  readonly clock: Clock;
  readonly secrets: Secrets;
  /** Set once the turn has been told to end. It decides the outcome, whatever the backend then reports. */
  stopped?: Ending;
  readonly #controller = new AbortController();
  readonly #lockWaits = new Set<string>();
  readonly #steering = new Set<Promise<unknown>>();
  readonly #loops = new LoopWatch({ files: () => this.#digestOfFiles(), found: (calls) => this.#breakLoop(calls) });
  /** Set once the model has been found in a loop. `untold` is what its next call is refused with. */
  #loop?: { untold?: string };
  #worker?: Worker;
  #overdue?: Timer;

  constructor(
    readonly agent: RunOwner,
    readonly turn: Turn,
    readonly launch: Launch,
  ) {
    const { config } = agent;
    this.secrets = secretsOf(agent.record.spec.place.project.root).learnEnv(launch.env);
    this.transcript = new Transcript(turn.record.result, this.secrets, {
      store: (body) => agent.addFrame(turn.record, body),
      fail: (error) => this.#fail(error),
    });
    this.clock = new Clock({
      ranMs: turn.record.ranMs,
      timeoutMs: turn.record.timeout_ms ?? agent.record.spec.timeout_ms,
      stallMs: config.stall_ms ?? defaults.stall_ms,
      silenceMs: config.silence_ms ?? defaults.silence_ms,
      stall: () => {
        const { text, since } = this.transcript.activity;
        this.#failOnError(() =>
          agent.notify(turn.record, "stalled", `has stalled: ${text} for ${duration(Date.now() - since)}`),
        );
      },
      timeOut: (error) => this.stop({ outcome: "timed_out", error }),
    });
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /**
   * Why the model's next tool call may not run, if it may not. After `ask` the model is left to end its reply, which
   * keeps the conversation whole. If it calls a tool instead, the turn is stopped.
   */
  refuseCall(): string | undefined {
    if (this.turn.record.result.question) this.stop({ outcome: "blocked" });
    if (this.stopped) return TURN_IS_OVER;
    const warning = this.#loop?.untold;
    if (warning) this.#loop = {};
    return warning;
  }

  /** Sends one prompt and waits for the model to finish with it. */
  async ask(conversation: Conversation, prompt: Prompt): Promise<TurnEnd> {
    this.transcript.answered = false;
    this.transcript.doing();
    const end = await this.waitFor(conversation, () => conversation.prompt(prompt));
    this.transcript.endReply();
    if (end.outcome === "completed" || this.transcript.answered) this.#markReplied();
    return end;
  }

  /** Until `work` is done, steered messages and a stop go to `worker`. */
  async waitFor<T>(worker: Worker, work: () => Promise<T>): Promise<T> {
    this.signal.throwIfAborted();
    this.#worker = worker;
    try {
      return await work();
    } finally {
      this.#worker = undefined;
      clearTimeout(this.#overdue);
      await Promise.all(this.#steering);
    }
  }

  /** Changes the turn's record, in memory. */
  update(progress: TurnProgress): void {
    this.agent.updateTurn(this.turn.record, progress);
  }

  /** Takes a waiting turn from the queue and adds its message to this one. It goes back if the model has finished. */
  async steer(turn: Turn, prompt: Prompt, queue: { take(): void; putBack(): void }): Promise<void> {
    const worker = this.#worker;
    if (!worker || this.stopped || this.turn.record.result.question) return;
    this.#failOnError(() => this.agent.markDelivered(turn.record));
    if (this.stopped) return;
    queue.take();
    const { joined, record } = this.turn;
    joined.push(turn);
    const steering = worker
      .steer(prompt)
      .catch(() => false)
      .then((taken) => {
        if (!taken) {
          joined.splice(joined.indexOf(turn), 1);
          return queue.putBack();
        }
        this.agent.updateTurn(turn.record, { result: record.result });
        this.transcript.note({ type: "steer", text: prompt.text });
      });
    this.#steering.add(steering);
    await steering;
  }

  stop(ending: Ending): void {
    if (this.stopped) return;
    this.stopped = ending;
    this.#controller.abort(new Error(ending.error));
    if (ending.outcome !== "interrupted" || ending.deliberate) {
      // A crash before it has ended must not bring it back.
      this.update({ resumes: false });
      this.#failOnError(() => this.agent.save(this.turn.record));
    }
    if (!this.#worker) return;
    this.#worker.abort();
    this.#overdue = setTimeout(() => this.agent.disconnect(), ABORT_MS);
  }

  /** Takes the answer that fits `result_schema` as the turn's result. */
  answer(given: unknown, prose: string): void {
    const [data, text] = this.secrets.redactAll([given, prose]);
    Object.assign(this.turn.record.result, { data, text }, !Bun.deepEquals(data, given) && { redacted: true });
  }

  /** Stores a frame, and the result so far, which is what the turn shows if a crash cuts it. */
  record(body: FrameBody): void {
    this.transcript.note(body);
    this.#failOnError(() => this.agent.save(this.turn.record));
  }

  onEvent(event: BackendEvent): void {
    if (event.type === "usage") {
      if (this.transcript.answered) this.#markReplied();
      this.#failOnError(() => this.agent.spend(this.turn.record, toSpent(event), event.model));
    } else if (event.type !== "alive") this.transcript.event(event);
    inBackground(this.#loops.event(event));
    this.clock.alive(this.transcript.inTool);
  }

  violation(refusal: Refusal): void {
    const { violations } = this.turn.record.result;
    const problem = this.secrets.redactAll(problemOf(refusal));
    if (violations.length < KEPT_VIOLATIONS) violations.push(problem);
    this.record({ type: "violation", text: refusal.message, ...problem });
    this.clock.alive();
  }

  lock(event: LockEvent): void {
    this.transcript.note({ type: "lock", ...event });
    if (event.phase === "waiting") {
      this.#lockWaits.add(event.pattern);
      this.clock.pause();
      this.transcript.lockWait = `waiting for the lock ${event.pattern}`;
      this.transcript.doing();
    } else if (this.#lockWaits.delete(event.pattern) && this.#lockWaits.size === 0) {
      this.clock.resume();
      this.transcript.lockWait = undefined;
      this.transcript.doing();
    }
  }

  async #digestOfFiles(): Promise<unknown> {
    const entries = await this.agent.workspace(this.launch.env).journal.entries(this.turn.record.number);
    return Bun.hash(JSON.stringify([...outcomeOf(entries)]));
  }

  /** The first time, a refused call tells the model, since not every backend can be steered. Then the turn ends. */
  #breakLoop(calls: string[]): void {
    const { result } = this.turn.record;
    if (!this.#worker || this.stopped || result.question) return;
    if (!this.#loop) {
      this.#loop = { untold: stopRepeating(calls) };
      return;
    }
    const repeated = this.secrets.redact(calls.join("; "));
    const cause = `It kept repeating these calls, with the same results and no file changed: ${repeated}`;
    const question = `${cause}\nHow should it go on?`;
    result.question = question;
    this.record({ type: "question", text: question });
    this.stop({ outcome: "blocked", error: cause, problem: { code: "loop", ways_out: [{ action: "send" }] } });
  }

  /** The model has answered, so the backend has stored the message, and no crash can make it needed again. */
  #markReplied(): void {
    this.agent.update({ hasReplied: true });
    this.update({ prompt: plain("") });
  }

  /** For writes made on a backend's or a timer's behalf, where an error has no caller to go to. */
  #failOnError(write: () => void): void {
    try {
      write();
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(error: unknown): void {
    if (!this.stopped) log(`${this.agent.record.name}: ${messageOf(error)}`);
    this.stop(failure(error));
  }
}
