import { messageOf, Refusal } from "../refusal.ts";
import type { LockEvent } from "../schemas/results.ts";
import type { Verdict } from "./contract.ts";
import { MAY_ASK } from "./rules.ts";

export interface TurnHooks {
  violation: (violation: Refusal) => void;
  lock: (event: LockEvent) => void;
  /** Ends the turn as interrupted. */
  cut: (error: string) => void;
}

/** A tool call while it is judged. */
export interface OpenCall {
  hooks: TurnHooks;
  /** What must be undone when the call ends, last first. */
  steps: (() => unknown)[];
  giveUp: AbortSignal;
}

/** Throws to refuse a call, and gives the wrapper to allow it. */
export type Judgement = (call: OpenCall) => Promise<string[]>;

/** The calls of one turn. Whatever a call has taken is given back: at its refusal, its result or the turn's end. */
export class OpenCalls {
  readonly #ending = new AbortController();
  readonly ended: AbortSignal = this.#ending.signal;
  readonly #verdicts = new Set<Promise<Verdict>>();
  /** The `done` of each allowed call that has not finished. */
  readonly #unfinished = new Set<() => Promise<unknown>>();

  /** `news` gives what the model should be told with the next result. */
  constructor(
    readonly hooks: TurnHooks,
    private readonly news: () => string[],
  ) {}

  judge(judgement: Judgement, signal: AbortSignal | undefined): Promise<Verdict> {
    const giveUp = signal ? AbortSignal.any([signal, this.ended]) : this.ended;
    const verdict = this.#verdict(judgement, { hooks: this.hooks, steps: [], giveUp });
    this.#verdicts.add(verdict);
    return verdict.finally(() => this.#verdicts.delete(verdict));
  }

  async end(): Promise<void> {
    this.#ending.abort();
    await Promise.all(this.#verdicts);
    await Promise.all([...this.#unfinished].map((done) => done()));
  }

  async #verdict(judgement: Judgement, call: OpenCall): Promise<Verdict> {
    let allowed = false;
    let finished: Promise<string | undefined> | undefined;
    const done = (): Promise<string | undefined> => {
      finished ??= unwind(call)
        .then(() => (allowed ? this.news() : []))
        .then((news) => (news.length > 0 ? [...news, MAY_ASK].join("\n") : undefined))
        .finally(() => this.#unfinished.delete(done));
      return finished;
    };
    try {
      const wrapper = await judgement(call);
      if (call.giveUp.aborted) throw new Refusal("cancelled", "The call was cancelled.");
      allowed = true;
      if (call.steps.length > 0) this.#unfinished.add(done);
      return { allowed: true, wrapper, done };
    } catch (error) {
      await done();
      const refusal =
        error instanceof Refusal
          ? error
          : new Refusal("internal", `The call could not be checked: ${messageOf(error)}`);
      const reason = refusal.message;
      if (!call.giveUp.aborted) this.hooks.violation(refusal);
      return { allowed: false, reason: call.giveUp.aborted ? reason : `${reason} ${MAY_ASK}` };
    }
  }
}

/** Runs every step even if one fails, so that no lock stays held. */
async function unwind({ steps, hooks }: OpenCall): Promise<void> {
  for (const step of steps.toReversed()) {
    await Promise.try(step).catch((error) =>
      hooks.violation(new Refusal("not_recorded", `The call's writes could not be recorded: ${messageOf(error)}`)),
    );
  }
}
