import type { Agent } from "../agents/agent.ts";
import type { Fleet } from "../agents/fleet.ts";
import { toPath } from "../git/byte-paths.ts";
import { isGrave } from "../schemas/findings.ts";
import { reviewAnswer } from "../schemas/review.ts";
import { rejectionOf } from "../store/needs.ts";
import type { AgentRecord, StoredReview, TurnRecord } from "../store/records.ts";
import { mergeFindings } from "../views/findings.ts";

type Verdict = Omit<StoredReview, "runs">;

/** A rejection gives way to another, or to the approval of whoever made it. The next commit stores the change. */
export function keepVerdict(author: Agent, given: Verdict): void {
  const rejection = rejectionOf(author.record);
  const isWithdrawn = given.verdict === "approve" && given.expert === rejection?.expert;
  if (!rejection || isWithdrawn || given.verdict === "request_changes")
    author.update({ review: { ...given, runs: author.record.runs } });
}

/**
 * Stores one verdict with all the agents whose work it is about. Of several, each gets the findings in the files that it
 * changed. A rejection is for those with a grave one, or for all if it cannot be laid at any one's door.
 */
export function shareVerdict({ store }: Fleet, authors: Agent[], given: Verdict): void {
  const shares = authors.map((author) => {
    const paths = new Set(store.journal.standing(author.record.key).map(({ path }) => path));
    return { author, findings: given.findings.filter(({ file }) => authors.length === 1 || paths.has(toPath(file))) };
  });
  const placed = new Set(shares.flatMap(({ findings }) => findings));
  const unplaced = given.findings.filter((finding) => isGrave(finding) && !placed.has(finding));
  const isForAll = unplaced.length > 0 || !given.findings.some(isGrave);
  for (const { author, findings } of shares) {
    const isSpared = given.verdict === "request_changes" && !isForAll && !findings.some(isGrave);
    const own = given.findings.filter((finding) => findings.includes(finding) || unplaced.includes(finding));
    keepVerdict(author, { ...given, verdict: isSpared ? "approve" : given.verdict, findings: own });
    author.commit([]);
  }
}

/** A reviewing expert's answer is a verdict on the agents that it comes `after`. */
export function takeExpertsVerdict(fleet: Fleet, expert: AgentRecord, { result }: TurnRecord): void {
  const { data: answer } = reviewAnswer.safeParse(result.data);
  if (!answer || result.outcome !== "completed") return;
  const { root } = fleet.workspace(expert.spec.place, fleet.env);
  const authors = fleet.store.dependencies
    .predecessorsOf(expert.key)
    .flatMap((author) => fleet.lookUpSame(author) ?? []);
  const findings = mergeFindings([{ name: expert.name, root, findings: answer.findings }]);
  shareVerdict(fleet, authors, { verdict: answer.verdict, findings, expert: expert.name });
}
