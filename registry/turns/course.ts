import type { Conversation, TurnEnd } from "../backends/contract.ts";
import { singleFile } from "../pace.ts";
import { runShell } from "../processes/shell.ts";
import { messageOf } from "../refusal.ts";
import { protectionsFor } from "../sandbox/probe.ts";
import type { Prompt } from "../schemas/conversation.ts";
import type { Check } from "../schemas/results.ts";
import { redact, unseal } from "../secrets.ts";
import { unlessAborted } from "../waiting.ts";
import { requirePriced } from "./budget.ts";
import { fallBack } from "./models.ts";
import { briefing, carryOn, failedCheck, plain } from "./prompts.ts";
import type { QuotaRefusal } from "./quota.ts";
import type { Prepared, Run } from "./run.ts";
import { type Ending, readChanges } from "./turn.ts";

const CHECK_RETRIES = 3;

/** The provider's quota ran out: the turn goes back to the queue, and goes on with `prompt` later. */
export interface OutOfQuota extends QuotaRefusal {
  prompt: Prompt;
}

/** The course of one turn, from an agent that may have no process to a result read from the disk. Never rejects. */
export async function runTurn(run: Run): Promise<Ending | OutOfQuota> {
  const { turn, clock } = run;
  const ending = await prepareAndConverse(run).catch((error): Ending => {
    if (turn.record.phase === "queued" && !run.stopped) turn.startError = error;
    return { outcome: "failed", error: messageOf(error) };
  });
  clock.pause();
  run.transcript.endReply();
  turn.record.ranMs = clock.ranMs;
  return run.stopped ?? ending;
}

async function prepareAndConverse(run: Run): Promise<Ending | OutOfQuota> {
  const { agent, launch, transcript } = run;
  const { result } = run.turn.record;
  const [prepared, { sandbox, watcher, warning }] = await Promise.all([
    agent.prepare(launch, run.signal),
    protectionsFor(agent.record.spec.rules, launch.home, launch.env),
  ]);
  result.warning = warning;
  await singleFile();
  run.signal.throwIfAborted();

  const { gate, workspace } = prepared;
  await gate.startTurn(run.turn.record.number ?? 0, {
    violation: (text) => run.violation(text),
    lock: (event) => run.lock(event),
    cut: (error) => run.stop({ outcome: "interrupted", error }),
  });
  try {
    return await converse(run, prepared, deliver(run), sandbox !== undefined || watcher);
  } finally {
    transcript.doing("finishing");
    await gate.endTurn();
    await readChanges(workspace.journal, run.turn.record);
  }
}

/** Records that the model may now have seen the message, and gives it. */
function deliver({ agent, turn, launch, clock, transcript }: Run): Prompt {
  const { images } = turn.record.prompt;
  const text = unseal(turn.record.prompt.text, launch.env);
  agent.markDelivered(turn.record);
  turn.record.prompt = plain("");
  transcript.note({ type: "prompt", text, images: images.map(({ path }) => path) });
  clock.count();
  return { text, images };
}

/** Prompts the model, and again after a failed check or a switch to the fallback model. */
async function converse(run: Run, prepared: Prepared, first: Prompt, sandboxed: boolean): Promise<Ending | OutOfQuota> {
  const { agent, launch, transcript, turn } = run;
  const { spec } = agent.record;
  for (let prompt = first; ; ) {
    const opening = agent.record.briefed ? "" : `${unseal(briefing(agent.record, sandboxed), launch.env)}\n\n---\n\n`;
    const end = await run.ask(prepared.conversation, { ...prompt, text: opening + prompt.text });
    if (transcript.answered || end.outcome === "completed") {
      agent.record.briefed = true;
      spec.after = [];
    }

    if (end.outcome === "failed" && end.cause) {
      prompt = carryOn(prompt, transcript.answered);
      if (spec.fallback) {
        await switchModel(run, prepared.conversation, end.error);
        continue;
      }
      if (end.cause === "quota")
        return { prompt, error: redact(end.error), resetsAt: end.resetsAt, modelOnly: end.modelOnly };
    }
    if (end.outcome !== "completed") return withWayOut(end);
    if (!spec.verify || run.stopped) return end;

    const check = await verify(run, prepared, unseal(spec.verify, launch.env));
    if (check.exit_code === 0) return end;
    if (turn.record.retries++ === CHECK_RETRIES) {
      return { outcome: "failed", error: `verify still fails after ${CHECK_RETRIES} more tries; see checks.` };
    }
    prompt = failedCheck(check);
  }
}

/** A backend's error names only the cause, so this adds what the caller can do. */
function withWayOut(end: TurnEnd): Ending {
  if (!("error" in end)) return end;
  const refused = end.outcome === "failed" && end.cause === "refused";
  const first = refused ? "Check the provider's login, credit and model name, then use" : "Use";
  return { outcome: end.outcome, error: `${end.error.trimEnd()}\n${first} send to go on.` };
}

async function switchModel(run: Run, conversation: Conversation, why: string): Promise<void> {
  const { agent, launch, signal, turn } = run;
  const { spec, model } = agent.record;
  turn.record.result.fallback = await fallBack(spec, launch, model, why, signal);
  await unlessAborted(requirePriced(agent.config, spec, spec.choice.model, launch), signal);
  await unlessAborted(conversation.choose(spec.choice), signal).catch((error) => {
    // The next turn must not go on with the old model, now that nothing is left to fall back to.
    agent.disconnect();
    throw error;
  });
  agent.record.model = conversation.model;
  run.record({ type: "fallback", text: turn.record.result.fallback });
}

async function verify(run: Run, { gate, workspace: { cwd } }: Prepared, command: string): Promise<Check> {
  const { launch, transcript, clock, signal, turn } = run;
  const verdict = await gate.admitCheck(command, signal);
  if (!verdict.allowed) throw new Error(`verify could not run: ${verdict.reason}`);
  transcript.doing(`verify ${redact(command)}`);
  clock.alive(true);
  const onOutput = (): void => clock.alive();
  const running = runShell({ command, wrapper: verdict.wrapper, cwd, env: launch.env, signal, onOutput });
  const check = { command: redact(command), ...(await running.finally(verdict.done)) };
  turn.record.result.checks = [check];
  run.record({ type: "check", ...check });
  clock.alive(false);
  return check;
}
