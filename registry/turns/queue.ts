import type { Launch } from "../backends/contract.ts";
import { inBackground } from "../background.ts";
import { log } from "../log.ts";
import { messageOf } from "../refusal.ts";
import type { Prompt } from "../schemas/conversation.ts";
import { secretsOf } from "../secrets.ts";
import type { AgentRecord, Amendment, Notice, TurnRecord, TurnResult } from "../store/records.ts";
import type { Store } from "../store/store.ts";
import { clip, oneLine } from "../text.ts";
import type { Announcer } from "../waiting.ts";
import type { OutOfQuota } from "./course.ts";
import { plain } from "./prompts.ts";
import type { Quotas } from "./quota.ts";
import type { RemoteServices } from "./remote-order.ts";
import { mayResume, readCrash } from "./resume.ts";
import { Run, type RunOwner } from "./run.ts";
import { runnerOf } from "./runner.ts";
import { type Pipeline, StagedTurn } from "./stage.ts";
import { type Ending, emptyResult, type Turn } from "./turn.ts";
import { toUsage } from "./usage.ts";

const KEPT_ERROR = 2000;
const NOTICE_KINDS: Record<string, Notice["kind"]> = { completed: "finished", aborted: "finished", blocked: "blocked" };
const STEERED_AND_CUT: Ending = {
  outcome: "interrupted",
  error: "A crash came after this message was steered in, so the model may not have seen it. The turn itself goes on.",
};

/**
 * - `message`: a turn is waiting to run.
 * - `start`: the first waiting turn begins.
 * - `finish`: the running turn ends, or goes back to the queue.
 * - `cut`: a crash ends the running turn.
 * - `drop`: the waiting turns are taken away.
 */
export type QueueEvent = "message" | "start" | "finish" | "cut" | "drop";

/** What a queue may ask of its agent. */
export interface QueueOwner extends RunOwner {
  /** That the fallback model took over while the conversation was opened, for the next result to say. */
  fallback?: string;
  /** Stores the record as `events` leave it, together with `writes`. If that fails, the state has not changed. */
  commit(events: QueueEvent[], writes?: () => void): void;
  /** For what has happened whether or not it can be stored. If it cannot, a turn that ended reads as failed. */
  commitOrDefer(turns: TurnRecord[], events: QueueEvent[], writes?: () => void): void;
  /** Changes the budget now, and the rest from the next turn on. If that cannot be stored, nothing has changed. */
  amend(change: Amendment): void;
  /** From now on the agent's results show this turn. The next commit stores that. */
  showStart(turn: TurnRecord): void;
  showEnd(turn: TurnRecord): void;
  /** Tells the scheduler, and all who wait, of a change that has been stored. */
  changed(): void;
}

export interface QueueServices extends RemoteServices {
  /** The project. */
  readonly root: string;
  readonly store: Store;
  readonly quotas: Quotas;
  readonly changes: Announcer;
  readonly pipeline: Pipeline;
  /** Called while a turn's end is being stored. */
  ended(agent: AgentRecord, turn: TurnRecord, launch?: Launch): void;
}

/** One agent's turns, from their acceptance to their end. */
export class Queue {
  waiting: Turn[] = [];
  /** Only one of these two is set at a time. */
  run?: Run;
  staged?: StagedTurn;

  constructor(
    private readonly owner: QueueOwner,
    private readonly services: QueueServices,
  ) {}

  /** The turn that makes the agent `running`, whether its model or the pipeline has it. */
  get active(): Run | StagedTurn | undefined {
    return this.run ?? this.staged;
  }

  /** The active turn and the waiting ones. */
  get all(): Turn[] {
    return this.active ? [this.active.turn].concat(this.waiting) : this.waiting.slice();
  }

  /** Urgent turns go first, the newest of them ahead; the others keep the order in which they were sent. */
  add(turn: Turn): void {
    const rank = ({ record }: Turn): number => (record.urgent ? -record.id : record.id);
    this.waiting.splice(this.waiting.findLastIndex((other) => rank(other) < rank(turn)) + 1, 0, turn);
  }

  /** Starts the first waiting turn. */
  start(turn: Turn, launch: Launch): void {
    const { owner } = this;
    const { record } = owner;
    if (turn.record.stage) {
      owner.commit(["start"]);
      this.waiting.shift();
      this.#enterPipeline(turn, launch);
      return;
    }
    if (turn.record.change) owner.amend(turn.record.change);
    const last = this.services.store.frames.last(record.key);
    const { number = last.turn + 1, since_seq = last.seq } = turn.record;
    update(turn.record, { change: undefined, resumes: owner.config.resume !== false, number, since_seq });
    owner.showStart(turn.record);
    owner.commit(["start"]);
    this.waiting.shift();
    const run = new Run(owner, turn, launch);
    this.run = run;
    owner.changed();
    this.#runToEnd(run).catch((error) => log(`${record.name}: ${messageOf(error)}`));
  }

  /** Whatever throws, the agent does not stay `running`. */
  async #runToEnd(run: Run): Promise<void> {
    const { owner } = this;
    const { turn } = run;
    try {
      const ending = await runnerOf(owner.record.spec).run(run, this.services);
      const { summary = "", result } = turn.record;
      if (!result.text.startsWith(summary)) result.text = `${summary}\n\n${result.text}`.trim();
      result.fallback ??= owner.fallback;
      owner.fallback = undefined;
      this.run = undefined;
      if ("outcome" in ending) this.#finish(run, ending);
      else this.#awaitQuota(run, ending);
    } catch (error) {
      if (this.run === run) this.run = undefined;
      // The error came after the turn's end was stored.
      if (this.active || owner.record.state !== "running") throw error;
      this.#remove([turn]);
      this.end([turn], { outcome: "failed", error: messageOf(error) }, "finish", true);
    }
  }

  /** Adds a waiting turn's message to the running turn. If the model is not listening, it stays in the queue. */
  async steer(turn: Turn, prompt: Prompt): Promise<void> {
    await this.run?.steer(turn, prompt, { take: () => this.#remove([turn]), putBack: () => this.#putBack(turn, []) });
  }

  /** Ends a turn, whether it is running, waiting, or steered into another. Resolves when it has ended. */
  async stop(turn: Turn, ending: Ending): Promise<void> {
    await this.services.changes.until(() => {
      // A steered message may come back to the queue, and a running turn may, so this is tried at each change.
      const whole = this.all.find((each) => each === turn || each.joined.includes(turn));
      if (whole && whole === this.active?.turn) this.active.stop(ending);
      else if (whole) this.drop(ending, [whole]);
      return turn.record.phase === "ended";
    });
  }

  /** The turn's sender no longer waits for it, which makes it a background turn. */
  leave({ record }: Turn): void {
    if (!record.awaited || record.phase === "ended") return;
    update(record, { awaited: undefined });
    this.services.store.ifRoom(() => this.owner.save(record));
  }

  /** Deals with a turn that was cut after its delivery: it goes back to the head of the queue if it may, or ends. */
  cut(turn: Turn, ending: Ending): void {
    const { record } = this.owner;
    const { store } = this.services;
    if (!mayResume(turn.record)) {
      this.end([turn], ending, "cut", true);
      return;
    }
    const steered = turn.joined.splice(0);
    for (const { record } of steered) update(record, { result: emptyResult() });
    this.end(steered, STEERED_AND_CUT, "drop", false);
    const { crash: earlier, result } = turn.record;
    const crash = readCrash(store.frames, turn.record);
    if (crash.answered) this.owner.update({ hasReplied: true });
    result.resumed = (result.resumed ?? 0) + 1;
    const text = secretsOf(record.spec.place.project.root).redact(ending.error ?? "");
    store.ifRoom(() => store.frames.append(record.key, turn.record.number ?? 0, { type: "resumed", text }));
    update(turn.record, { urgent: true, crash: crash.answered ? crash : (earlier ?? crash) });
    this.#putBack(turn, ["cut", "message"]);
  }

  /** Ends turns that are waiting. */
  drop(ending: Ending, turns: Turn[] = this.waiting): void {
    this.#remove(turns);
    // Results go on showing the earlier turn while another is running or still to come.
    this.end(turns, ending, "drop", !this.active && this.waiting.length === 0);
  }

  /** Stores the turns' end, and only then lets anyone know. With `show`, the agent's results show the first of them. */
  end(turns: Turn[], ending: Ending, event: QueueEvent, show: boolean): void {
    const { record } = this.owner;
    const { store, root } = this.services;
    const all = turns.flatMap((turn) => [turn, ...turn.joined]).map((turn) => turn.record);
    if (!all[0]) return;
    const [first] = all;
    const { result, number } = first;
    const { outcome } = ending;
    const { error: cause, problem } = secretsOf(record.spec.place.project.root).redactAll(ending);
    const error = cause && clip(cause, KEPT_ERROR);
    if (outcome !== "blocked") result.question = undefined;
    const { question, data } = result;
    for (const turn of all) {
      Object.assign(turn.result, { outcome, error, problem });
      // A message that the model never answered is kept for a retry.
      const prompt = show && outcome !== "completed" ? turn.prompt : plain("");
      update(turn, { phase: "ended", prompt, stage: undefined });
    }
    if (show) this.owner.showEnd(first);
    if (error) log(`${record.name} ${outcome}: ${error}`);

    this.owner.commitOrDefer(all, this.waiting.length ? [event, "message"] : [event], () => {
      const files = { changed_files: result.changed, unattributed_files: result.unattributed };
      const usage = toUsage(result.spent);
      if (number)
        store.frames.append(record.key, number, { type: "end", outcome, error, question, data, ...files, usage });
      store.notices.deleteAbout(root, record.name, show ? ["stalled", "held", "blocked"] : ["stalled", "held"]);
      const kind = NOTICE_KINDS[outcome] ?? "failed";
      const text = `${record.name} ${headline(result)}`;
      for (const { window } of record.spec.owner ? [] : all)
        store.notices.add(root, { agent: record.name, window, kind, text });
      this.services.ended(record, first, turns[0]?.launch);
    });
  }

  #finish({ turn, launch, secrets }: Run, ending: Ending): void {
    if (ending.outcome === "completed") this.services.quotas.passed(this.owner.record, launch);
    const { review } = this.owner.record;
    // The agent's own reviewers judge its new work, and their word stands until then.
    if (review && !review.digest && turn.record.result.changed.length > 0)
      this.owner.update({ review: { ...review, superseded: true } });
    const stage = this.services.pipeline.stageAfter(this.owner.record, turn.record, ending);
    if (stage) {
      update(turn.record, {
        stage,
        cause: ending.error && secrets.redact(ending.error),
        urgent: true,
        handedOver: undefined,
      });
      this.owner.save(turn.record);
      this.#enterPipeline(turn, launch);
    } else if (ending.outcome !== "interrupted") this.end([turn], ending, "finish", true);
    // The model has not seen the message, so no later one could go on from it.
    else if (turn.record.phase === "queued") this.#putBack(turn, ["finish", "message"]);
    else {
      if (mayResume(turn.record)) this.owner.disconnect();
      this.cut(turn, ending);
    }
  }

  #enterPipeline(turn: Turn, launch: Launch): void {
    update(turn.record, { phase: "delivered" });
    this.staged = new StagedTurn(turn, launch);
    this.owner.changed();
    inBackground(this.#followPipeline(this.staged));
  }

  async #followPipeline(staged: StagedTurn): Promise<void> {
    const next = await this.services.pipeline.run(this.owner.record, staged);
    const { turn, stopped } = staged;
    this.staged = undefined;
    if ("progress" in next) update(turn.record, next.progress);
    const ending = "outcome" in next ? next : stopped;
    if (ending && ending.outcome !== "interrupted") this.end([turn], ending, "finish", true);
    else this.#putBack(turn, ["finish", "message"]);
  }

  #awaitQuota({ turn, launch, transcript, secrets }: Run, { prompt, ...refusal }: OutOfQuota): void {
    const { error, until } = this.services.quotas.hit(this.owner.record, launch, refusal);
    transcript.note({ type: "quota", error, until });
    update(turn.record, {
      urgent: true,
      crash: undefined,
      prompt: { ...prompt, text: secrets.seal(prompt.text, launch.env) },
    });
    this.#putBack(turn, ["finish", "message"]);
  }

  #putBack(turn: Turn, events: QueueEvent[]): void {
    update(turn.record, { phase: "queued" });
    this.add(turn);
    this.owner.commitOrDefer([turn.record], events);
  }

  #remove(turns: Turn[]): void {
    const removed = new Set(turns);
    this.waiting = this.waiting.filter((turn) => !removed.has(turn));
  }
}

function update(turn: TurnRecord, fields: Partial<TurnRecord>): void {
  Object.assign(turn, fields);
}

function headline({ outcome, error, question, changed, unattributed, doubts = [] }: TurnResult): string {
  if (question) return `is blocked, and asks: ${oneLine(question, 600)}`;
  if (error) return `${outcome}: ${oneLine(error, 200)}`;
  const perhaps = unattributed.length ? `, and perhaps ${unattributed.length} more` : "";
  const doubted = doubts.length ? `, with doubts: ${oneLine(doubts.map(({ text }) => text).join(" "), 300)}` : "";
  return `${outcome} (${changed.length || "no"} file${changed.length === 1 ? "" : "s"} changed${perhaps})${doubted}`;
}
