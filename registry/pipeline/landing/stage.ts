import type { Agent } from "../../agents/agent.ts";
import { admitToMerge, comingAlong } from "../../checks/merging.ts";
import type { Published } from "../../forge/publish.ts";
import { problemOf } from "../../refusal.ts";
import type { Problem } from "../../schemas/problems.ts";
import { rejectionOf } from "../../store/needs.ts";
import type { TurnRecord } from "../../store/records.ts";
import { someOf } from "../../text.ts";
import { failure } from "../../turns/turn.ts";
import type { StageRunner, Step, StepResult } from "../step.ts";
import { leftNote, planDelivery } from "./deliver.ts";
import { sendBroken, syncWith } from "./mending.ts";
import { mendRefusal } from "./prompts.ts";
import { notePutOff } from "./put-off.ts";
import type { Landed } from "./queue.ts";

const MOST_SYNCS = 3;

/** The other authors that have been sent to settle a conflict on this target, with their turns. */
function settling({ author, call }: Step, branch: string | undefined): { agent: Agent; turn: TurnRecord }[] {
  return call.fleet.busy.flatMap((agent) => {
    const turn = agent.queue.all.find(({ record }) => record.conflicts)?.record;
    return turn && turn.conflicts?.branch === branch && agent !== author && !agent.held ? { agent, turn } : [];
  });
}

/**
 * Waits until nobody else is settling a conflict in these files, and then calls `next` at once. An author that is
 * settling one itself keeps its place, so no two wait for each other.
 */
async function afterOthers(
  step: Step,
  branch: string | undefined,
  files: string[],
  next = (): void => {},
): Promise<void> {
  const { staged, call } = step;
  const own = new Set(files);
  while (!staged.turn.record.conflicts) {
    const other = settling(step, branch).find(({ turn }) => turn.conflicts?.files.some((file) => own.has(file)));
    if (!other) break;
    staged.doing(`merge: waiting for ${other.agent.record.name} to settle a conflict`);
    await call.fleet.changes.until(() => other.turn.phase === "ended" || other.agent.held, staged.signal);
    staged.signal.throwIfAborted();
  }
  next();
}

function authorCanMend({ code, ways_out }: Problem): boolean {
  return (
    ["conflict", "check_failed"].includes(code) && ways_out.some(({ action }) => action === "sync" || action === "send")
  );
}

async function sendBack(step: Step, branch: string | undefined, error: unknown): Promise<StepResult> {
  const { author, staged } = step;
  const turn = staged.turn.record;
  const problem = problemOf(error);
  const { syncs = 0 } = turn;
  if (!authorCanMend(problem)) throw error;
  if (syncs === MOST_SYNCS)
    return {
      event: "exhaust",
      ending: { ...failure(error), error: `It went back ${MOST_SYNCS} times. ${problem.cause}` },
    };
  if (problem.code === "conflict") {
    const files = [problem.subject ?? []].flat();
    await afterOthers(step, branch, files, () =>
      author.updateTurn(turn, {
        conflicts: { branch, files: [...new Set([...(turn.conflicts?.files ?? []), ...files])] },
      }),
    );
  }
  return {
    event: "retry",
    message: mendRefusal(problem),
    progress: { ...(await syncWith(author, step.call.caller.env, branch)), syncs: syncs + 1 },
  };
}

function summaryOf(
  { files, commit, note, doubt, pushNote, left }: Landed & Published,
  branch: string | undefined,
): string {
  const done = branch ? `Committed ${commit?.slice(0, 8)} to ${branch}` : "Merged into your files";
  return [
    files.length > 0 ? `${done}: ${someOf(files)}.` : "There was nothing more to land.",
    doubt,
    note,
    pushNote,
    leftNote(left),
  ]
    .filter(Boolean)
    .join(" ");
}

async function run(step: Step): Promise<StepResult> {
  const { author, staged, call } = step;
  const { record } = author;
  const turn = staged.turn.record;
  const options = turn.merge ?? record.spec.merge ?? {};
  const isToBranch = !!(options.branch || options.pr);
  try {
    admitToMerge(call.fleet.store, record, []);
  } catch (error) {
    const { code, cause } = problemOf(error);
    if (code !== "doubted" || (isToBranch && comingAlong(call.fleet.store, record).some(rejectionOf))) throw error;
    // A commit and a pull request state the doubts.
    if (!isToBranch) {
      turn.result.merge = cause;
      return { event: "pass" };
    }
  }
  const { branch, start } = await planDelivery(call, author, options, {
    named: [],
    mayGoUnchecked: isToBranch,
    isFix: !!turn.merge,
  });
  if (settling(step, branch).length > 0)
    await afterOthers(step, branch, await author.workspace(call.caller.env).planMerge());
  staged.doing(options.pr ? "pull request" : "merge");
  let done: Landed & Published;
  try {
    done = await author.blockTurnsDuring(start);
  } catch (error) {
    staged.signal.throwIfAborted();
    const { code, ways_out } = problemOf(error);
    // The user was saving the very files that the work changes, and will stop.
    if (code === "outdated" && ways_out[0]?.action === "retry") return run(step);
    return sendBack(step, branch, error);
  }
  turn.result.merge = summaryOf(done, branch);
  await sendBroken(call.fleet, call.caller, branch, done.broken);
  if (done.putOff) notePutOff(call, record, branch, done.putOff.length > 0);
  const { head, told = [] } = call.fleet.store.pullRequests.ofAgent(record.key) ?? {};
  if (!turn.merge || done.files.length > 0 || !told.at(-1)?.startsWith(head ?? "")) return { event: "pass" };
  return {
    event: "halt",
    ending: { outcome: "failed", error: "It changed nothing, so its pull request is still not green." },
  };
}

export const landing: StageRunner = { isWanted: (spec, turn) => !!(turn.merge ?? spec.merge), run };
