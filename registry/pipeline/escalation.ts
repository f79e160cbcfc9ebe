import { messageOf } from "../refusal.ts";
import { anotherModel } from "../requests/choice.ts";
import { oneLine } from "../text.ts";
import { unlessAborted } from "../waiting.ts";
import { takeOver } from "./prompts.ts";
import type { StageRunner, Step, StepResult } from "./step.ts";

/** Makes `escalate_model` the agent's model for good. It gets the work as it stands, and fresh tries. */
async function run({ author, staged }: Step): Promise<StepResult> {
  const { spec, model = "the default model" } = author.record;
  const turn = staged.turn.record;
  const { cause = "", result } = turn;
  try {
    const choice = await unlessAborted(anotherModel(spec, staged.launch, spec.escalate as string), staged.signal);
    author.updateSpec({ choice, escalate: undefined });
    result.fallback = `${choice.model} took over from ${model}: ${oneLine(cause, 300)}`;
  } catch (error) {
    staged.signal.throwIfAborted();
    return { event: "halt", ending: { outcome: "failed", error: `${cause} escalate_model: ${messageOf(error)}` } };
  }
  author.addFrame(turn, { type: "fallback", text: result.fallback });
  result.question = undefined;
  const progress = { rejections: 0, summary: undefined, doubtsSent: undefined };
  return { event: "retry", message: takeOver(cause, result, spec), progress };
}

export const escalation: StageRunner = { isWanted: ({ escalate }) => escalate !== undefined, run };
