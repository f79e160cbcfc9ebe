import type { Tree } from "../changes/tree.ts";
import { Announcer } from "../waiting.ts";
import type { Run } from "./run.ts";

/** A neighbour's turn can take any time, and a check that truly fails must still reach its agent. */
const LONGEST_WAIT_MS = 600_000;

const inTree = new WeakMap<Tree, Set<Neighbour>>();
const changes = new Announcer();
let waits = 0;

/** A running turn, as the others in its tree see it: their checks may fail on its half-written files. */
export class Neighbour implements Disposable {
  readonly #all: Set<Neighbour>;
  /** Set while it waits for others. Of two that wait for each other, the one that began first goes on first. */
  #wait: number | undefined;

  constructor(
    private readonly tree: Tree,
    private readonly run: Run,
  ) {
    this.#all = inTree.getOrInsert(tree, new Set()).add(this);
  }

  get isWaiting(): boolean {
    return this.#wait !== undefined;
  }

  /** The other running turns that have changed files here. */
  writers(): Neighbour[] {
    const hasWritten = ({ run }: Neighbour): boolean =>
      this.tree.store.journal.standing(run.agent.record.key, run.turn.record.number).length > 0;
    return [...this.#all].filter((other) => other !== this && hasWritten(other));
  }

  /** Waits until these turns have ended. That time is not the agent's. */
  async waitFor(others: Neighbour[]): Promise<void> {
    const { clock, transcript, signal } = this.run;
    const wait = ++waits;
    this.#wait = wait;
    changes.announce();
    clock.pause();
    transcript.doing(
      `waiting to verify again, after ${[...new Set(others)].map(({ run }) => run.agent.record.name).join(", ")}`,
    );
    const hasSettled = (other: Neighbour): boolean => !this.#all.has(other) || (other.#wait ?? 0) > wait;
    await changes.until(
      () => others.every(hasSettled),
      AbortSignal.any([signal, AbortSignal.timeout(LONGEST_WAIT_MS)]),
    );
    this.#wait = undefined;
    clock.resume();
    signal.throwIfAborted();
  }

  [Symbol.dispose](): void {
    this.#all.delete(this);
    changes.announce();
  }
}
