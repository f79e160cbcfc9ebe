import type { Agent } from "../agents/agent.ts";
import type { MergeOptions } from "../schemas/options.ts";
import type { StageView } from "../schemas/page.ts";
import type { TurnRecord } from "../store/records.ts";

const VERDICTS = { approve: "approved", request_changes: "changes asked for", incomplete: "no verdict" };

function landingState({ result, syncs }: TurnRecord, { branch, pr }: MergeOptions): StageView["state"] {
  if (!result.merge) return syncs ? "objects" : undefined;
  // Doubted work goes to a branch, but not into the user's files.
  return result.outcome === "completed" && (branch || pr || !result.doubts?.length) ? "passed" : "objects";
}

/** The stages that the agent's turns go through, each with how far this one has got. Absent `state`: not reached. */
export function stagesOf({ record: { spec, state, model } }: Agent, turn: TurnRecord | undefined): StageView[] {
  if (!turn) return [];
  const { outcome, checks, doubts, review, fallback } = turn.result;
  const [check] = checks;
  const merge = turn.merge ?? spec.merge;
  const stages: (StageView | false | "" | undefined)[] = [
    {
      name: "agent",
      state: check || review || turn.stage || outcome === "completed" ? "passed" : outcome && "objects",
    },
    spec.verify && {
      name: "verify",
      state: check && (check.exit_code ? "objects" : "passed"),
      note: (check?.tries ?? 1) > 1 ? `try ${check?.tries}` : undefined,
    },
    spec.verify && {
      name: "doubts",
      state: doubts && (doubts.length ? "objects" : "passed"),
      note: doubts && `${doubts.length || "none"}`,
    },
    !!spec.review?.length && {
      name: "review",
      state: review && (review.verdict === "approve" ? "passed" : "objects"),
      note: review && `${VERDICTS[review.verdict]} in round ${review.rounds ?? 1}`,
    },
    merge && {
      name: "landing",
      state: landingState(turn, merge),
      note: merge.pr ? "pull request" : merge.branch && "branch",
    },
    spec.escalate && { name: "escalation" },
    fallback && { name: "taken over", state: "passed", note: model },
  ];
  const present = state === "running" && (turn.stage ?? "agent");
  return stages
    .filter((stage) => !!stage)
    .map((stage) => (stage.name === present ? { ...stage, state: "running" } : stage));
}
