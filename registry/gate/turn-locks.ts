import { Refusal } from "../refusal.ts";
import type { Rules } from "../schemas/rules.ts";
import type { Claim, Locks } from "./locks.ts";
import { search } from "./patterns.ts";
import { excerpt } from "./rules.ts";

interface Holder {
  agent: string;
  locks: Locks;
  exclusive: Rules["exclusive"];
  ended: AbortSignal;
  lock: Claim["tell"];
  violation(violation: Refusal): void;
}

/** The locks that one turn holds across commands. `acquire` and `release` give the answer for the model. */
export class TurnLocks {
  readonly #claims = new Map<string, Claim>();

  constructor(private readonly holder: Holder) {}

  async acquire(name: string): Promise<string> {
    const { agent, locks, ended, lock, violation } = this.holder;
    const rule = this.#ruleNamed(name);
    const claim = { agent, rules: [rule], tell: lock };
    await locks.take(claim, ended).catch((error) => {
      if (!ended.aborted) violation(error);
      throw error;
    });
    if (ended.aborted || this.#claims.has(rule.pattern)) locks.free(claim);
    else this.#claims.set(rule.pattern, claim);
    return `You hold ${excerpt(rule.pattern)} until exclusive_release or the end of this turn.`;
  }

  release(name: string): string {
    const { pattern } = this.#ruleNamed(name);
    const claim = this.#claims.get(pattern);
    if (!claim) throw new Refusal("invalid_input", `You do not hold ${excerpt(pattern)}.`, pattern);
    this.#claims.delete(pattern);
    this.holder.locks.free(claim);
    return `Freed ${excerpt(pattern)}.`;
  }

  releaseAll(): void {
    for (const pattern of this.#claims.keys()) this.release(pattern);
  }

  /** Models name a lock by its pattern, or by a command that it matches. */
  #ruleNamed(name: string): Rules["exclusive"][number] {
    const { exclusive } = this.holder;
    const rule =
      exclusive.find(({ pattern }) => pattern === name) ??
      exclusive.find(({ pattern }) => search(pattern, [{ text: name }]));
    if (rule) return rule;
    const known = exclusive.map(({ pattern }) => excerpt(pattern)).join(", ") || "none";
    throw new Refusal("invalid_input", `${excerpt(name)} is not one of your exclusive patterns (${known}).`, name);
  }
}
