import type { Prompt, TurnEnd } from "../backends/contract.ts";
import { singleFile } from "../pace.ts";
import { runShell } from "../processes/shell.ts";
import type { Check } from "../schemas/results.ts";
import { redact, unseal } from "../secrets.ts";
import { unlessAborted } from "../waiting.ts";
import { requirePriced } from "./budget.ts";
import { fallBack } from "./models.ts";
import { briefing, carryOn, failedCheck } from "./prompts.ts";
import type { Run } from "./run.ts";
import type { Seat } from "./seat.ts";
import { addChanges, type Ending } from "./turn.ts";

const CHECK_RETRIES = 3;

/** The provider's quota ran out: the turn goes back to the queue, and goes on with `prompt` later. */
export interface Requeue {
  prompt: Prompt;
  error: string;
  resetsAt?: number;
}

/** The course of one turn, from an agent that may have no process to a result read from the disk. */
export async function converse(run: Run): Promise<Ending | Requeue> {
  const { agent, launch, transcript } = run;
  const { result } = run.turn.record;
  const workspace = agent.workspace(launch.env);
  const [seat, problem] = await Promise.all([agent.prepare(launch, run.signal), agent.sandboxWarning(launch.env)]);
  result.warning = problem;
  await singleFile();
  run.signal.throwIfAborted();

  const { gate } = seat;
  const record = workspace.beginTurn(agent.record.runs, (path) => gate.mayWrite(path));
  gate.startTurn({ record, violation: (text) => run.violation(text), lock: (event) => run.lock(event) });
  try {
    return await untilSettled(run, seat, deliver(run), !problem);
  } finally {
    transcript.doing("finishing");
    await gate.endTurn();
    addChanges(result, await record.finish());
  }
}

/** Records that the model may now have seen the message, and gives it. */
function deliver({ agent, turn, launch, clock, transcript }: Run): Prompt {
  const { images } = turn.record.prompt;
  const text = unseal(turn.record.prompt.text, launch.env);
  agent.markDelivered(turn);
  transcript.note("prompt", { text, images: images.map(({ path }) => path) });
  clock.count();
  return { text, images };
}

async function untilSettled(run: Run, seat: Seat, first: Prompt, sandboxed: boolean): Promise<Ending | Requeue> {
  const { agent, launch, transcript, turn } = run;
  const { spec } = agent.record;
  for (let prompt = first; ; ) {
    const opening = agent.record.briefed ? "" : `${unseal(briefing(agent.record, sandboxed), launch.env)}\n\n---\n\n`;
    const end = await run.ask(seat, { ...prompt, text: opening + prompt.text });
    if (transcript.answered || end.outcome === "completed") {
      agent.record.briefed = true;
      spec.after = [];
    }

    if (end.outcome === "failed" && end.cause) {
      prompt = carryOn(prompt, transcript.answered);
      if (spec.fallback) {
        await switchModel(run, seat, end.error);
        continue;
      }
      if (end.cause === "quota") return { prompt, error: redact(end.error), resetsAt: end.resetsAt };
    }
    if (end.outcome !== "completed") return withWayOut(end);
    if (!spec.verify || run.stopped) return end;

    const check = await verify(run, seat, unseal(spec.verify, launch.env));
    if (check.exit_code === 0) return end;
    if (turn.record.retries++ === CHECK_RETRIES) {
      return { outcome: "failed", error: `verify still fails after ${CHECK_RETRIES} more tries; see checks.` };
    }
    prompt = failedCheck(check);
  }
}

/** A backend gives the cause alone. */
function withWayOut(end: TurnEnd): Ending {
  if (!("error" in end)) return end;
  const refused = end.outcome === "failed" && end.cause === "refused";
  const first = refused ? "Check the provider's login, credit and model name, then use" : "Use";
  return { outcome: end.outcome, error: `${end.error.trimEnd()}\n${first} send to go on.` };
}

async function switchModel(run: Run, { conversation }: Seat, why: string): Promise<void> {
  const { agent, launch, signal, turn } = run;
  const { spec, model } = agent.record;
  turn.record.result.fallback = await fallBack(spec, launch, model, why, signal);
  await unlessAborted(requirePriced(agent.fleet, spec, spec.choice.model, launch), signal);
  await unlessAborted(conversation.choose(spec.choice), signal).catch((error) => {
    // The next turn must not go on with the old model, now that nothing is left to fall back to.
    agent.letGo();
    throw error;
  });
  agent.record.model = conversation.model;
  run.record("fallback", { text: turn.record.result.fallback });
}

async function verify(run: Run, seat: Seat, command: string): Promise<Check> {
  const { agent, launch, transcript, clock, signal, turn } = run;
  const verdict = await seat.gate.admitCheck(command, signal);
  if (!verdict.allowed) throw new Error(`verify could not run: ${verdict.reason}`);
  transcript.doing(`verify ${redact(command)}`);
  clock.alive(true);
  const { cwd } = agent.workspace(launch.env);
  const onOutput = (): void => clock.alive();
  const running = runShell({ command, wrapper: verdict.wrapper, cwd, env: launch.env, signal, onOutput });
  const check = { command: redact(command), ...(await running.finally(verdict.done)) };
  turn.record.result.checks = [check];
  run.record("check", check);
  clock.alive(false);
  return check;
}
