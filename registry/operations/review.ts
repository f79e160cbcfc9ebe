import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { removeAgent } from "../agents/remove.ts";
import { askPanel, type Panel, reviewerIds } from "../pipeline/panel.ts";
import { shareVerdict } from "../pipeline/verdicts.ts";
import { Refusal } from "../refusal.ts";
import { subjectOf } from "../requests/review-subject.ts";
import type { Reviewed, ReviewInput } from "../schemas/review.ts";
import { add, NOTHING, toUsage } from "../turns/usage.ts";
import { progressLine } from "../views/agent.ts";

/** Has each model review the same change, in an agent of its own that is removed afterwards. */
export async function review(call: Call, input: ReviewInput): Promise<Reviewed> {
  const { fleet, caller } = call;
  const subject = await subjectOf(call, input);
  if (!subject.diff)
    throw new Refusal("nothing_to_do", `There is nothing to review: no file differs in ${subject.title}.`);
  const runs = subject.authors.map(({ record }) => record.runs);
  const panel: Panel = {
    id: call.id,
    names: input.models.length ? [...new Set(input.models)] : [undefined],
    subject,
    remark: input.focus,
    options: { expert: input.expert, cwd: fleet.root },
    waitingFor(reviewer) {
      call.progress = () => progressLine(fleet, reviewer);
    },
  };
  const reviewers = (): Agent[] => reviewerIds(panel).flatMap((id) => fleet.lookUp(id) ?? []);
  try {
    const { answers, findings } = await askPanel(call, panel);
    const verdicts = answers.map(({ verdict }) => verdict ?? "incomplete");
    const verdict = (["request_changes", "incomplete"] as const).find((each) => verdicts.includes(each)) ?? "approve";
    // An author that has worked on since then has other work than was approved.
    const authors = subject.authors.flatMap(({ record }, index) => {
      const author = fleet.lookUpSame(record);
      return author && (author.record.runs === runs[index] || verdict !== "approve") ? author : [];
    });
    shareVerdict(fleet, authors, { verdict, findings });
    for (const author of authors) author.changed();
    return {
      verdict,
      subject: subject.title,
      findings,
      reviewers: answers.map(({ name, verdict, error }) => ({ name, verdict, error })),
      usage: toUsage(reviewers().reduce((sum, { record }) => add(sum, record.spent), NOTHING)),
    };
  } finally {
    // After a lost connection they go on, for the call's next try or for `wait`.
    if (!call.gone.aborted || call.cancelled.aborted)
      await Promise.all(reviewers().map((agent) => removeAgent(fleet, agent, caller.env)));
  }
}
