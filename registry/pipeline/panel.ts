import { isAbsolute } from "node:path";
import type { Agent } from "../agents/agent.ts";
import { type Call, settingOf } from "../agents/call.ts";
import { redactDiff } from "../gate/secret-files.ts";
import { callFor } from "../requests/batch-calls.ts";
import { earlierTurn, newTurn } from "../requests/messages.ts";
import { createAgents } from "../requests/new-agents.ts";
import type { Subject } from "../requests/review-subject.ts";
import { reviewerRequest } from "../requests/reviewers.ts";
import { buildSpec, newRecord } from "../requests/spec.ts";
import type { SpawnInput } from "../schemas/inputs.ts";
import { type MergedFinding, type ReviewAnswer, reviewAnswer } from "../schemas/review.ts";
import { redactError } from "../secrets.ts";
import type { Spec } from "../store/records.ts";
import { plain } from "../turns/prompts.ts";
import { runnerOf } from "../turns/runner.ts";
import type { Turn } from "../turns/turn.ts";
import { mergeFindings, notFound, type Opinion } from "../views/findings.ts";
import { unlessAborted } from "../waiting.ts";
import { accountOf, reviewBrief } from "./prompts.ts";

/** The reviewers of one change, for the pipeline and for `deleg8 review`. */
export interface Panel {
  /** The same `id` comes to the same agents, which keep their conversations. */
  id: string;
  /** As the user spelled them. An absent one is the default model. */
  names: (string | undefined)[];
  subject: Subject;
  /** Goes before the change. */
  remark?: string;
  options: Partial<SpawnInput>;
  owner?: Spec["owner"];
  /** Called at each change while this reviewer is waited for. */
  waitingFor(reviewer: Agent): void;
}

export interface Answer extends Opinion {
  verdict?: ReviewAnswer["verdict"];
  /** Why there is no verdict. */
  error?: string;
}

export function reviewerIds({ id, names }: Pick<Panel, "id" | "names">): string[] {
  return names.map((_, index) => `review-${Bun.hash(id).toString(36).slice(0, 8)}-${index + 1}`);
}

async function createReviewer(call: Call, panel: Panel, name: string | undefined, agent_id: string): Promise<Agent> {
  const { subject, options, owner } = panel;
  const after = subject.authors.map(({ record }) => record.spec.place).filter(({ worktree }) => worktree);
  const request = reviewerRequest(name, { ...options, agent_id, worktree: after.length > 0 }, settingOf(call));
  const built = await unlessAborted(buildSpec(call, ...request), call.cancelled);
  const record = newRecord(call, { ...built.spec, owner });
  // It starts from the author's files, so what the user has saved since cannot conflict with the work.
  const startsLike = after.length === 1 ? after[0]?.key : undefined;
  const [created] = await createAgents(call, [{ record, built: { ...built, after, startsLike } }], () => {});
  return created?.agent as Agent;
}

/** Waits for the reviewer's answer to `brief`, which it is given once however often `call` is tried. */
async function consult(call: Call, panel: Panel, reviewer: Agent, brief: string): Promise<Turn> {
  const { key, spec } = reviewer.record;
  const { dependencies } = call.fleet.store;
  // It comes after the authors only to have their code. It must not wait for a turn that waits for it.
  for (const author of dependencies.pending(key)) dependencies.saveReport(key, author.key, "");
  const turn =
    earlierTurn(call, reviewer) ??
    reviewer.accept(newTurn(call, reviewer, plain(brief), {}), runnerOf(spec).launch(spec.backend, settingOf(call)));
  reviewer.changed();
  const isOver = (): boolean => {
    if (turn.record.phase !== "ended") panel.waitingFor(reviewer);
    return turn.record.phase === "ended" || reviewer.held;
  };
  await call.fleet.changes.until(isOver, call.gone);
  call.gone.throwIfAborted();
  return turn;
}

async function answerOf(
  call: Call,
  panel: Panel,
  name: string | undefined,
  id: string,
  brief: string,
): Promise<Answer> {
  const { fleet, caller } = call;
  const find = async (): Promise<Agent> => fleet.lookUp(id) ?? createReviewer(call, panel, name, id);
  let reviewer = await find();
  let { result } = (await consult(call, panel, reviewer, brief)).record;
  // A turn that the daemon's stop has cut does not go on by itself.
  if (result.outcome === "interrupted") {
    reviewer = await find();
    ({ result } = (await consult(callFor(call, "again"), panel, reviewer, brief)).record);
  }
  const answer = result.outcome === "completed" ? reviewAnswer.parse(result.data) : undefined;
  const { model, spec } = reviewer.record;
  return {
    name: name ?? model ?? spec.backend,
    root: reviewer.workspace(caller.env).root,
    findings: [],
    ...answer,
    error: answer ? undefined : (result.question ?? result.error ?? reviewer.waitReason?.why ?? "It was stopped."),
  };
}

/** Has each reviewer judge the change, side by side. Gives their answers, and their findings as one list. */
export async function askPanel(call: Call, panel: Panel): Promise<{ answers: Answer[]; findings: MergedFinding[] }> {
  const { fleet, caller } = call;
  const { subject, names, remark } = panel;
  const accounts = await Promise.all(
    subject.authors.map((author) => accountOf(fleet.store, author, fleet.shownTurn(author)?.result)),
  );
  const brief = reviewBrief(
    { ...subject, diff: await redactDiff(subject.diff, fleet.root, caller.env) },
    accounts,
    remark,
  );
  const answers = await Promise.all(
    reviewerIds(panel).map((id, index) =>
      answerOf(callFor(call, id), panel, names[index], id, brief).catch(
        (error): Answer => ({ name: names[index] ?? "reviewer", root: "", findings: [], error: redactError(error) }),
      ),
    ),
  );
  const findings = mergeFindings(answers);
  for (const finding of findings.filter(({ file }) => file)) {
    const { file, by } = finding;
    const { root = "" } = answers.find(({ name }) => name === by[0]) ?? {};
    const isOutside = isAbsolute(file) || file.split("/")[0] === ".." || file.includes("\0");
    finding.not_found = notFound(finding, isOutside ? undefined : await subject.read(file, root));
  }
  call.gone.throwIfAborted();
  return { answers, findings };
}
