import type { AgentRecord, Notice, TurnRecord } from "../store/records.ts";
import type { QueueServices } from "../turns/queue.ts";
import type { Turn, WaitReason } from "../turns/turn.ts";

interface Subject {
  readonly record: AgentRecord;
  readonly payer: { readonly record: AgentRecord };
  readonly run: unknown;
  readonly held: boolean;
  readonly waitReason: WaitReason | undefined;
}

/** Tells the senders of an agent's open turns what they should know before those end. */
export class OpenTurnNotices {
  #holdTold = false;

  constructor(
    private readonly agent: Subject,
    private readonly services: QueueServices,
  ) {}

  /** Says once that the next turn is held, or must wait for long. */
  ofWait(turn: Turn | undefined): void {
    const { waitReason: reason, held } = this.agent;
    if (turn && held && !reason?.quiet && !this.#holdTold) this.add(turn.record, "held", `is held: ${reason?.why}`);
    this.#holdTold = held;
    if (!turn || !reason?.long || turn.longWaitTold) return;
    this.add(turn.record, "stalled", `waits for ${reason.why}`);
    turn.longWaitTold = true;
  }

  add({ window, batched, phase }: TurnRecord, kind: Notice["kind"], text: string): void {
    const { store, root, changes } = this.services;
    const { record, payer, run } = this.agent;
    const { owner } = record.spec;
    // Whatever else befalls a reviewer is in its author's result.
    if (owner && kind !== "stalled") return;
    // What keeps one of a batch's turns from starting keeps them all, so one notice says it.
    const isShared = (batched || owner) && phase === "queued" && !run;
    const agent = (isShared && payer.record.spec.batch) || payer.record.name;
    const subject = owner ? `${agent}'s reviewer` : agent;
    store.atomically(() => store.notices.add(root, { agent, window, kind, text: `${subject} ${text}` }));
    changes.announce();
  }
}
