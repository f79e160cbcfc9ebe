import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import type { Spec, TurnProgress, TurnRecord } from "../store/records.ts";
import type { StagedTurn } from "../turns/stage.ts";
import type { Ending } from "../turns/turn.ts";

/** One pass of a turn through one stage. */
export interface Step {
  author: Agent;
  staged: StagedTurn;
  /**
   * Stands for the turn's sender, and is cancelled when the turn is stopped. A step that a crash has cut is run again
   * with the same `id`, by which it must find what it has done already.
   */
  call: Call;
}

/** `progress` is stored together with the turn's next stage, so a count in it goes up once. */
export type StepResult = { progress?: TurnProgress } & (
  | { event: "pass" }
  | { event: "retry"; message: string }
  | { event: "exhaust" | "halt"; ending: Ending }
);

export interface StageRunner {
  isWanted(spec: Spec, turn: TurnRecord): boolean;
  /** If it rejects, the turn ends as it was told to, or else fails. */
  run(step: Step): Promise<StepResult>;
}
