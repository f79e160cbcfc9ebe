import { tookOver } from "../turns/models.ts";
import { takeOver } from "./prompts.ts";
import type { StageRunner, Step, StepResult } from "./step.ts";

/** Makes `escalate_model` the agent's model for good. It gets the work as it stands, and fresh tries. */
async function run({ author, staged, call }: Step): Promise<StepResult> {
  const { spec, model } = author.record;
  const { escalate, backend } = spec;
  const turn = staged.turn.record;
  const { cause = "", result } = turn;
  // After a crash, it may have taken over already.
  if (escalate) {
    const text = tookOver(escalate, backend, model, cause);
    Object.assign(result, { fallback: text, question: undefined });
    call.fleet.store.atomically(() => {
      author.updateSpec({ escalate: undefined });
      author.amend(escalate);
      author.addFrame(turn, { type: "fallback", text });
      author.save(turn);
    });
  }
  const progress = { rejections: 0, summary: undefined };
  return { event: "retry", message: takeOver(cause, result, spec), progress };
}

export const escalation: StageRunner = { isWanted: ({ escalate }) => escalate !== undefined, run };
