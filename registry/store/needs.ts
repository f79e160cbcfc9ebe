import type { Attention, Need } from "../schemas/results.ts";
import type { AgentRecord, StoredReview } from "./records.ts";
import type { Store } from "./store.ts";

const MOST_URGENT_FIRST: Need[] = ["question", "failed", "held", "rejected", "doubt", "unmerged"];

/** A review that asks for changes stands until another approves, or the agent changes its work. */
export function rejectionOf({ review }: AgentRecord): StoredReview | undefined {
  return review?.verdict === "request_changes" && !review.superseded ? review : undefined;
}

/** What needs the user. It reads only the store, so that a hook can tell with no daemon running. */
export class Needs {
  constructor(
    private readonly store: Store,
    private readonly hasUnmergedWork: (store: Store, key: string) => boolean,
  ) {}

  of(record: AgentRecord, held: boolean): Need | undefined {
    const { state, outcome, spec, key, doubts } = record;
    if (state === "running" || (state === "queued" && !held)) return undefined;
    if (outcome === "blocked") return "question";
    if (held) return "held";
    // Whoever aborted a turn knows of it.
    if (outcome && outcome !== "completed" && outcome !== "aborted") return "failed";
    const objection = rejectionOf(record) ? "rejected" : doubts?.length ? "doubt" : undefined;
    if (!spec.place.worktree) return objection && this.store.journal.standing(key).length ? objection : undefined;
    return this.hasUnmergedWork(this.store, key) ? (objection ?? "unmerged") : undefined;
  }

  /** Most urgent first. `held` are the queued agents that only a caller can set going. */
  all(project: string, held: AgentRecord[]): { record: AgentRecord; need: Need }[] {
    return [...this.store.agents.mayNeedUser(project), ...held]
      .flatMap((record) => {
        const need = this.of(record, record.state === "queued");
        return need ? [{ record, need }] : [];
      })
      .sort((a, b) => MOST_URGENT_FIRST.indexOf(a.need) - MOST_URGENT_FIRST.indexOf(b.need));
  }

  /** For the line that a new window gets. A batch's agents go by the batch's name. */
  names(project: string, held: AgentRecord[] = []): Attention {
    return {
      agents: this.all(project, held).map(({ record, need }) => ({ name: record.spec.batch ?? record.name, need })),
    };
  }
}
