import type { Conversation, TurnEnd } from "../backends/contract.ts";
import { NO_REPLY } from "../backends/failures.ts";
import type { TurnHooks } from "../gate/open-calls.ts";
import { log } from "../log.ts";
import { singleFile } from "../pace.ts";
import { messageOf } from "../refusal.ts";
import { enforcementFor } from "../sandbox/probe.ts";
import type { Prompt } from "../schemas/conversation.ts";
import { unseal } from "../secrets.ts";
import { unlessAborted } from "../waiting.ts";
import { recordWorkIfIgnored } from "../worktrees/whereabouts.ts";
import { readAnswer } from "./answers.ts";
import { requirePriced } from "./budget.ts";
import { Checking } from "./checking.ts";
import { fallBack } from "./models.ts";
import { Neighbour } from "./neighbours.ts";
import { allowedNow, briefing, carryOn, unfitAnswer } from "./prompts.ts";
import type { QuotaRefusal } from "./quota.ts";
import { resumingPrompt } from "./resume.ts";
import type { Prepared, Run } from "./run.ts";
import { type Ending, failure, readChanges } from "./turn.ts";

const ANSWER_RETRIES = 3;

/** The provider's quota ran out: the turn goes back to the queue, and goes on with `prompt` later. */
export interface OutOfQuota extends QuotaRefusal {
  prompt: Prompt;
}

/** The course of one turn, from an agent that may have no process to a result read from the disk. Never rejects. */
export async function runTurn(run: Run): Promise<Ending | OutOfQuota> {
  const { turn, clock } = run;
  const ending = await prepareAndConverse(run).catch((error): Ending => {
    if (turn.record.phase === "queued" && !run.stopped) turn.startError = error;
    return failure(error);
  });
  clock.pause();
  run.transcript.endReply();
  run.update({ ranMs: clock.ranMs });
  const { summary = "", result } = turn.record;
  if (!result.text.startsWith(summary)) result.text = `${summary}\n\n${result.text}`.trim();
  const { stopped } = run;
  // A question stands, whatever went wrong while the model ended its reply.
  if (result.question && stopped?.outcome !== "aborted") return { outcome: "blocked" };
  return stopped ?? ending;
}

async function prepareAndConverse(run: Run): Promise<Ending | OutOfQuota> {
  const { agent, launch, transcript } = run;
  const { result } = run.turn.record;
  const [prepared, { sandbox, watcher, warning }] = await Promise.all([
    agent.prepare(launch, run.signal),
    enforcementFor(agent.record.spec.rules, launch.home, launch.env),
  ]);
  result.warning = warning;
  await singleFile();
  run.signal.throwIfAborted();

  const { gate, workspace } = prepared;
  const hooks: TurnHooks = {
    violation: (violation) => run.violation(violation),
    lock: (event) => run.lock(event),
    cut: (error) => run.stop({ outcome: "interrupted", error }),
  };
  await gate.startTurn(run.turn.record.number ?? 0, hooks, run.turn.record.allow);
  try {
    return await converse(run, prepared, deliver(run), sandbox !== undefined || watcher);
  } finally {
    transcript.doing("finishing");
    await gate.endTurn();
    await readChanges(workspace.journal, run.turn.record);
    if (workspace.worktree) await recordWorkIfIgnored(workspace.worktree).catch((error) => log(messageOf(error)));
  }
}

/** Records that the model may now have seen the message, and gives it. */
function deliver(run: Run): Prompt {
  const { agent, launch, clock, transcript } = run;
  const { record } = run.turn;
  const paragraphs = (...texts: (string | false | undefined)[]): string => texts.filter(Boolean).join("\n\n");
  const { prompt, allow } = record;
  const { note } = agent.record;
  const message = resumingPrompt(record, { ...prompt, text: unseal(prompt.text, launch.env) });
  const allowed = allow ? [...allow.commands, ...allow.paths, ...allow.hosts, ...allow.tools] : [];
  const { images } = message;
  const text = paragraphs(note, message.text, allowed.length > 0 && allowedNow(allowed));
  // If a crash makes the message needed again, so is the note.
  run.update({ prompt: { ...prompt, text: prompt.text && paragraphs(note, prompt.text) }, sync: undefined });
  agent.update({ note: undefined });
  agent.markDelivered(record);
  transcript.note({ type: "prompt", text, images: images.map(({ path }) => path) });
  if (allowed.length > 0) transcript.note({ type: "allow", allowed, text: allowed.join(", ") });
  clock.resume();
  return { text, images };
}

/** Prompts the model, and again after an unfit answer, a failed check or a switch to the fallback model. */
async function converse(run: Run, prepared: Prepared, first: Prompt, sandboxed: boolean): Promise<Ending | OutOfQuota> {
  const { agent, launch, transcript, turn } = run;
  const { spec } = agent.record;
  const { result } = turn.record;
  let unfitAnswers = 0;
  using self = new Neighbour(prepared.workspace.tree, run);
  const checking = new Checking(run, prepared, self);
  for (let prompt = first; ; ) {
    const opening = agent.record.briefed
      ? ""
      : `${unseal(briefing(agent.record, sandboxed, agent.reports()), launch.env)}\n\n---\n\n`;
    const end = await run.ask(prepared.conversation, { ...prompt, text: opening + prompt.text });
    if (end.outcome === "completed" || (transcript.answered && end.outcome !== "interrupted")) agent.markBriefed();

    if (result.question) return { outcome: "blocked" };
    if (end.outcome === "failed" && end.cause) {
      prompt = carryOn(prompt, transcript.answered);
      if (spec.fallback) {
        await switchModel(run, prepared.conversation, end.error);
        continue;
      }
      if (end.cause === "quota")
        return { prompt, error: run.secrets.redact(end.error), resetsAt: end.resetsAt, modelOnly: end.modelOnly };
    }
    if (end.outcome !== "completed") return withWayOut(end);
    if (run.stopped) return end;
    if (transcript.silent) return withWayOut({ outcome: "failed", error: NO_REPLY });

    const answer = spec.result_schema && (await readAnswer(transcript.reply, spec.result_schema, run.signal));
    if (answer && "problems" in answer) {
      if (unfitAnswers++ === ANSWER_RETRIES) {
        const error = `The answer still does not fit result_schema after ${ANSWER_RETRIES} more tries`;
        return { outcome: "failed", error: `${error}: ${answer.problems.join("; ")}.` };
      }
      prompt = unfitAnswer(answer.problems);
      continue;
    }

    const next = await checking.afterReply();
    if (!next) {
      if (answer && !run.stopped) run.answer(answer.data, answer.prose);
      return end;
    }
    if ("outcome" in next) return next;
    run.update({ summary: turn.record.summary ?? (answer ? run.secrets.redact(answer.prose) : result.text) });
    prompt = next;
  }
}

function withWayOut(end: TurnEnd): Ending {
  if (end.outcome !== "failed" || end.cause !== "refused") return end;
  return { outcome: end.outcome, error: `${end.error.trimEnd()}\nCheck the provider's login, credit and model name.` };
}

async function switchModel(run: Run, conversation: Conversation, why: string): Promise<void> {
  const { agent, launch, signal, turn } = run;
  const { spec, model } = agent.record;
  const { change, notice } = await fallBack(spec, launch, model, why, signal);
  agent.updateSpec(change);
  turn.record.result.fallback = notice;
  await unlessAborted(requirePriced(agent.config, spec, change.choice.model, launch), signal);
  await unlessAborted(conversation.choose(change.choice), signal).catch((error) => {
    // The next turn must not go on with the old model, now that nothing is left to fall back to.
    agent.disconnect();
    throw error;
  });
  agent.update({ model: conversation.model });
  run.record({ type: "fallback", text: notice });
}
