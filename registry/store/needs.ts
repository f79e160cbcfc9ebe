import type { Attention, Need } from "../schemas/results.ts";
import type { AgentRecord } from "./records.ts";
import type { Store } from "./store.ts";

export const MOST_URGENT_FIRST: Need[] = ["question", "failed", "held", "doubt", "unmerged"];

/** What needs the user. It reads only the store, so that a hook can tell with no daemon running. */
export class Needs {
  constructor(
    private readonly store: Store,
    private readonly hasUnmergedWork: (store: Store, key: string) => boolean,
  ) {}

  of({ state, outcome, spec, key, doubts }: AgentRecord, held: boolean): Need | undefined {
    if (state === "running" || (state === "queued" && !held)) return undefined;
    if (outcome === "blocked") return "question";
    if (held) return "held";
    // Whoever aborted a turn knows of it.
    if (outcome && outcome !== "completed" && outcome !== "aborted") return "failed";
    if (!spec.place.worktree) return doubts?.length && this.store.journal.standing(key).length ? "doubt" : undefined;
    if (!this.hasUnmergedWork(this.store, key)) return undefined;
    return doubts?.length ? "doubt" : "unmerged";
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
