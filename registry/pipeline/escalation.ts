import type { BackendChoice } from "../schemas/conversation.ts";
import { tookOver } from "../turns/models.ts";
import { takeOver } from "./prompts.ts";
import type { StageRunner, Step, StepResult } from "./step.ts";

/** Makes `escalate_model` the agent's model for good. It gets the work as it stands, and fresh tries. */
async function run({ author, staged }: Step): Promise<StepResult> {
  const { spec, model } = author.record;
  const turn = staged.turn.record;
  const { cause = "", result } = turn;
  const change = spec.escalate as BackendChoice;
  author.updateSpec({ escalate: undefined });
  result.fallback = tookOver(change, spec.backend, model, cause);
  author.addFrame(turn, { type: "fallback", text: result.fallback });
  result.question = undefined;
  const progress = { change, rejections: 0, summary: undefined, doubtsSent: undefined };
  return { event: "retry", message: takeOver(cause, result, spec), progress };
}

export const escalation: StageRunner = { isWanted: ({ escalate }) => escalate !== undefined, run };
