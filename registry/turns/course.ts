import type { TurnEnd } from "../backends/contract.ts";
import { NO_REPLY } from "../backends/failures.ts";
import type { TurnHooks } from "../gate/open-calls.ts";
import { log } from "../log.ts";
import { yieldToEventLoop } from "../pace.ts";
import { messageOf } from "../refusal.ts";
import { enforcementFor } from "../sandbox/probe.ts";
import type { Prompt } from "../schemas/conversation.ts";
import { unseal } from "../secrets.ts";
import type { Store } from "../store/store.ts";
import { paragraphs } from "../text.ts";
import { recordWorkIfIgnored } from "../worktrees/whereabouts.ts";
import { readAnswer } from "./answers.ts";
import { Checking } from "./checking.ts";
import { fallBack, settingFor } from "./models.ts";
import { Neighbour } from "./neighbours.ts";
import { afterHandOver, allowedNow, briefing, carryOn, unfitAnswer } from "./prompts.ts";
import type { QuotaRefusal } from "./quota.ts";
import { recap } from "./recap.ts";
import { resumingPrompt } from "./resume.ts";
import type { Prepared, Run } from "./run.ts";
import { type Ending, failure, readChanges } from "./turn.ts";

const ANSWER_RETRIES = 3;

/** The provider's quota ran out: the turn goes back to the queue, and goes on with `prompt` later. */
export interface OutOfQuota extends QuotaRefusal {
  prompt: Prompt;
}

/** The course of one turn, from an agent that may have no process to a result read from the disk. Never rejects. */
export async function runTurn(run: Run, { store }: { store: Store }): Promise<Ending | OutOfQuota> {
  const { turn, clock } = run;
  const ending = await prepareAndConverse(run, store).catch((error): Ending => {
    if (turn.record.phase === "queued" && !run.stopped) turn.startError = error;
    return failure(error);
  });
  clock.pause();
  run.transcript.endReply();
  run.update({ ranMs: clock.ranMs });
  const { result } = turn.record;
  const { stopped } = run;
  // A question stands, whatever went wrong while the model ended its reply.
  if (result.question && stopped?.outcome !== "aborted" && stopped?.outcome !== "blocked")
    return { outcome: "blocked" };
  return stopped ?? ending;
}

async function prepareAndConverse(run: Run, store: Store): Promise<Ending | OutOfQuota> {
  const { agent, launch, transcript } = run;
  const { result } = run.turn.record;
  const [prepared, { sandbox, watcher, warning }] = await Promise.all([
    agent.prepare(launch, run.signal),
    enforcementFor(agent.record.spec.rules, launch.home, launch.env),
  ]);
  result.warning = warning;
  const { key, spec, hasReplied } = agent.record;
  const earlier = spec.moved && !hasReplied ? await recap(store, key) : "";
  await yieldToEventLoop();
  run.signal.throwIfAborted();

  const { gate, workspace } = prepared;
  const hooks: TurnHooks = {
    violation: (violation) => run.violation(violation),
    lock: (event) => run.lock(event),
    cut: (error) => run.stop({ outcome: "interrupted", error }),
  };
  await gate.startTurn(run.turn.record.number ?? 0, hooks, run.turn.record.allow);
  try {
    const end = await converse(run, prepared, deliver(run), { sandboxed: sandbox !== undefined || watcher, earlier });
    if (end) return end;
  } finally {
    transcript.doing("finishing");
    await gate.endTurn();
    await readChanges(workspace.journal, run.turn.record);
    if (workspace.worktree) await recordWorkIfIgnored(workspace.worktree).catch((error) => log(messageOf(error)));
  }
  return prepareAndConverse(run, store);
}

/** Records that the model may now have seen the message, and gives it. */
function deliver(run: Run): Prompt {
  const { agent, launch, clock, transcript } = run;
  const { record } = run.turn;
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

/** What a model's briefing depends on, beside its agent's record. */
interface Situation {
  sandboxed: boolean;
  /** The conversation that it takes over from another backend, if any. */
  earlier: string;
}

/** Goes before the first message of a conversation, and again when the agent's rules have changed. */
function openingFor({ agent, launch, transcript }: Run, { sandboxed, earlier }: Situation): string {
  if (agent.record.briefed) return "";
  // The reports are dropped once a model has seen them, so the next backend gets them from the transcript.
  const reports = earlier ? [] : agent.reports();
  if (reports.length > 0) transcript.note({ type: "reports", text: reports.join("\n\n") });
  const rules = unseal(briefing(agent.record, sandboxed, reports), launch.env);
  return `${rules}\n\n${earlier && afterHandOver(earlier)}---\n\n`;
}

/** Prompts the model, and again after an unfit answer or a failed check. Gives nothing if a fallback takes over. */
async function converse(
  run: Run,
  prepared: Prepared,
  first: Prompt,
  situation: Situation,
): Promise<Ending | OutOfQuota | undefined> {
  const { agent, transcript, turn } = run;
  const { spec } = agent.record;
  const { result } = turn.record;
  let unfitAnswers = 0;
  using self = new Neighbour(prepared.workspace.tree, run);
  const checking = new Checking(run, prepared, self);
  for (let prompt = first; ; ) {
    const end = await run.ask(prepared.conversation, { ...prompt, text: openingFor(run, situation) + prompt.text });
    // A backend may forget a prompt that was cut short, as Gemini CLI does.
    if (end.outcome === "completed" || (transcript.answered && end.outcome === "failed")) agent.markBriefed();

    if (result.question) return { outcome: "blocked" };
    if (end.outcome === "failed" && end.cause) {
      prompt = carryOn(prompt, transcript.answered);
      if (spec.fallback) {
        await switchModel(run, prompt, end.error);
        return undefined;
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

/** Stores the fallback as the agent's model, and `prompt` as the turn's message. A crash may come between any two steps. */
async function switchModel(run: Run, prompt: Prompt, why: string): Promise<void> {
  const { agent, launch, signal, turn, secrets } = run;
  const { spec, model } = agent.record;
  const { change, notice } = await fallBack(spec, settingFor(agent, launch), model, why, signal);
  run.clock.pause();
  run.update({ crash: undefined, prompt: { ...prompt, text: secrets.seal(prompt.text, launch.env) } });
  turn.record.result.fallback = notice;
  run.record({ type: "fallback", text: notice });
  agent.amend(change);
}
