import type { Agent } from "../agents/agent.ts";
import { workOf } from "../requests/review-subject.ts";
import { gravest, isGrave } from "../schemas/findings.ts";
import type { MergedFinding, Reviewed } from "../schemas/review.ts";
import { oneLine } from "../text.ts";
import { overAnyBudget } from "../turns/budget.ts";
import { type Answer, askPanel } from "./panel.ts";
import { LATER_ROUND, mendOrAnswer } from "./prompts.ts";
import type { StageRunner, Step, StepResult } from "./step.ts";
import { keepVerdict } from "./verdicts.ts";

const MOST_REJECTIONS = 3;

/** Asking for changes without naming one is no verdict that an author could act on. */
const hasNoVerdict = ({ verdict, findings }: Answer): boolean =>
  !verdict || (verdict === "request_changes" && findings.length === 0);

function verdictOf(answers: Answer[], findings: MergedFinding[]): Reviewed["verdict"] {
  if (findings.some(isGrave)) return "request_changes";
  return answers.some(hasNoVerdict) ? "incomplete" : "approve";
}

async function run({ author, staged, call }: Step): Promise<StepResult> {
  const { key, name, spec, review: last } = author.record;
  const turn = staged.turn.record;
  const { result, rejections = 0 } = turn;
  const subject = await workOf(call, name, [author]);
  const digest = Bun.SHA256.hash(subject.diff, "base64url");
  if (!subject.diff && !result.review) return { event: "pass" };
  if (last?.verdict === "approve" && last.digest === digest) return { event: "pass" };

  const rounds = (result.review?.rounds ?? 0) + 1;
  const { denylist, exclusive } = spec.rules;
  const { answers, findings } = await askPanel(call, {
    id: `${key} ${turn.id}`,
    names: spec.review ?? [],
    subject,
    remark: rounds > 1 ? LATER_ROUND : undefined,
    options: { cwd: spec.place.project.root, denylist, exclusive, idle_ttl: 0, dead_ttl: 0 },
    owner: { key, name, turn: turn.id },
    waitingFor: ({ waitReason }: Agent) =>
      staged.doing(`review, round ${rounds}${waitReason ? `: waiting for ${waitReason.why}` : ""}`),
  });
  const verdict = verdictOf(answers, findings);
  if (result.review) result.earlierReviews = [...(result.earlierReviews ?? []), result.review];
  result.review = { verdict, findings, rounds };
  keepVerdict(author, { verdict, findings, digest });
  if (verdict === "approve") return { event: "pass" };

  const overBudget = overAnyBudget(call.fleet, author.record);
  if (overBudget)
    return { event: "halt", ending: { outcome: "over_budget", error: `${overBudget} Its review is not done.` } };
  const silent = answers.find(hasNoVerdict);
  if (verdict === "incomplete" && silent) {
    const error = `The reviewer ${silent.name} gave no verdict: ${silent.error ?? "It asked for changes, but named none."}`;
    return { event: "halt", ending: { outcome: "failed", error } };
  }
  if (rejections < MOST_REJECTIONS)
    return { event: "retry", message: mendOrAnswer(findings, spec), progress: { rejections: rejections + 1 } };
  const error = `The review still asks for changes after ${MOST_REJECTIONS} more tries: ${oneLine(gravest(result.review), 300)}`;
  return {
    event: "exhaust",
    ending: { outcome: "failed", error, problem: { code: "rejected", ways_out: [{ action: "send" }] } },
  };
}

export const review: StageRunner = {
  isWanted: ({ review = [], rules }) => review.length > 0 && rules.sandbox !== "read-only",
  run,
};
