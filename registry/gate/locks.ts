import { Refusal } from "../refusal.ts";
import type { LockEvent } from "../schemas/results.ts";
import type { Rules } from "../schemas/rules.ts";
import type { Spelling } from "./commands.ts";
import { search } from "./patterns.ts";

/** A command that is about to run, or a wish to hold a lock across commands. It gets all its locks at once. */
export interface Claim {
  agent: string;
  /** The agent's own rules that apply. */
  rules: Rules["exclusive"];
  /** Absent for a lock that is held across commands. */
  command?: Spelling[];
  tell(event: LockEvent): void;
}

interface Waiter {
  claim: Claim;
  /** What it was said to be waiting for. */
  pattern: string;
  grant(): void;
  refuse(reason: Refusal): void;
}

const searched = new WeakMap<Claim, Map<string, boolean>>();

function covers(claim: Claim, pattern: string): boolean {
  const { rules, command = [] } = claim;
  return searched
    .getOrInsertComputed(claim, () => new Map())
    .getOrInsertComputed(pattern, () => rules.some((rule) => rule.pattern === pattern) || !!search(pattern, command));
}

/** The rule that keeps two claims apart. Patterns that are spelled differently meet in the commands that they match. */
function conflict(a: Claim, b: Claim): Claim["rules"][number] | undefined {
  if (a.agent === b.agent) return undefined;
  return a.rules.find(({ pattern }) => covers(b, pattern)) ?? b.rules.find(({ pattern }) => covers(a, pattern));
}

/** One project's locks. */
export class Locks {
  readonly #held = new Set<Claim>();
  readonly #queue = new Set<Waiter>();

  list(): { pattern: string; holder: string; waiting: string[] }[] {
    const rows = new Map<string, { pattern: string; holder: string; waiting: string[] }>();
    for (const claim of this.#held) {
      const row = (pattern: string): string[] =>
        rows.getOrInsert(`${claim.agent} ${pattern}`, { pattern, holder: claim.agent, waiting: [] }).waiting;
      for (const { pattern } of claim.rules) row(pattern);
      for (const { claim: other } of this.#queue) {
        const rule = conflict(claim, other);
        if (rule && !row(rule.pattern).includes(other.agent)) row(rule.pattern).push(other.agent);
      }
    }
    return [...rows.values()];
  }

  /** Resolves when the claim is held. Rejects with a `Refusal` if it may not wait, would deadlock, or is given up. */
  async take(claim: Claim, signal: AbortSignal): Promise<void> {
    const givenUp = (): Refusal => new Refusal("cancelled", "The wait for a lock was given up.");
    if (signal.aborted) throw givenUp();
    const blockers = this.#blockers(claim);
    const [blocker] = blockers;
    const rule = blocker && conflict(claim, blocker);
    if (!blocker || !rule) {
      this.#hold(claim);
      return this.#advance();
    }
    const taken = (pattern: string): boolean => blockers.some((other) => covers(other, pattern));
    if (!rule.wait || claim.rules.some(({ pattern, wait }) => !wait && taken(pattern))) {
      const how = this.#held.has(blocker) ? "held by" : "promised to";
      throw new Refusal(
        "locked",
        `The lock \`${rule.pattern}\` is ${how} ${blocker.agent}. Do other work and try again later.`,
        rule.pattern,
      );
    }

    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const waiter: Waiter = { claim, pattern: rule.pattern, grant: resolve, refuse: reject };
    const giveUp = (): void => {
      this.#dismiss(waiter, givenUp());
      this.#advance();
    };
    this.#queue.add(waiter);
    claim.tell({ pattern: rule.pattern, phase: "waiting", holder: blocker.agent });
    signal.addEventListener("abort", giveUp);
    this.#advance();
    await promise.finally(() => signal.removeEventListener("abort", giveUp));
  }

  free(claim: Claim): void {
    if (!this.#held.delete(claim)) return;
    for (const { pattern } of claim.rules)
      if (!this.#holds(claim.agent, pattern)) claim.tell({ pattern, phase: "freed" });
    this.#advance();
  }

  #holds(agent: string, pattern: string): boolean {
    return this.#held.values().some((claim) => claim.agent === agent && claim.rules.some((r) => r.pattern === pattern));
  }

  #hold(claim: Claim): void {
    const fresh = claim.rules.filter(({ pattern }) => !this.#holds(claim.agent, pattern));
    this.#held.add(claim);
    for (const { pattern } of fresh) claim.tell({ pattern, phase: "held" });
  }

  #dismiss(waiter: Waiter, reason: Refusal): void {
    if (!this.#queue.delete(waiter)) return;
    waiter.claim.tell({ pattern: waiter.pattern, phase: "freed" });
    waiter.refuse(reason);
  }

  #holders(claim: Claim): Claim[] {
    return [...this.#held].filter((other) => conflict(claim, other));
  }

  #ahead(claim: Claim): Claim[] {
    const waiting = [...this.#queue].map((waiter) => waiter.claim);
    const place = waiting.indexOf(claim);
    return waiting.slice(0, place < 0 ? undefined : place).filter((other) => conflict(claim, other));
  }

  /** First come, first served, except that nobody queues behind a claim that is itself waiting for them. */
  #blockers(claim: Claim): Claim[] {
    const holders = this.#holders(claim);
    if (holders.length > 0) return holders;
    const inTheWay = (other: Claim): Claim[] => [...this.#holders(other), ...this.#ahead(other)];
    return this.#ahead(claim).filter((other) => !this.#waitsFor(other, claim.agent, inTheWay));
  }

  /** Whether a claim waits, at any remove, for a lock that `agent` holds across commands. */
  #waitsFor(claim: Claim, agent: string, inTheWay: (claim: Claim) => Claim[]): boolean {
    if (!this.#held.values().some((held) => held.agent === agent && !held.command)) return false;
    const reached = new Set([claim]);
    for (const waiting of reached) {
      for (const other of inTheWay(waiting)) {
        if (!this.#held.has(other)) reached.add(other);
        // A running command ends by itself. Any other lock stays held while its agent waits.
        else if (!other.command) {
          if (other.agent === agent) return true;
          for (const waiter of this.#queue) if (waiter.claim.agent === other.agent) reached.add(waiter.claim);
        }
      }
    }
    return false;
  }

  #advance(): void {
    for (let before = -1; before !== this.#queue.size; ) {
      before = this.#queue.size;
      for (const waiter of this.#queue) {
        const { claim, pattern } = waiter;
        if (this.#blockers(claim).length > 0) continue;
        this.#queue.delete(waiter);
        if (!claim.rules.some((rule) => rule.pattern === pattern)) claim.tell({ pattern, phase: "freed" });
        this.#hold(claim);
        waiter.grant();
      }
      const stuck = [...this.#queue].findLast(({ claim }) =>
        this.#waitsFor(claim, claim.agent, (c) => this.#holders(c)),
      );
      if (!stuck) continue;
      const holders = [...new Set(this.#holders(stuck.claim).map(({ agent }) => agent))].join(", ");
      const reason = `Waiting for \`${stuck.pattern}\` would deadlock: ${holders} holds it and waits for a lock of yours.`;
      this.#dismiss(stuck, new Refusal("locked", `${reason} Free yours with exclusive_release, then try again.`));
    }
  }
}
