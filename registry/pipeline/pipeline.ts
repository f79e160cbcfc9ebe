import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import type { Fleet } from "../agents/fleet.ts";
import { dismissReviewers } from "../agents/remove.ts";
import type { Supervisor } from "../agents/supervisor.ts";
import type { Launch } from "../backends/contract.ts";
import { inBackground } from "../background.ts";
import type { AgentRecord, Spec, Stage, TurnProgress, TurnRecord } from "../store/records.ts";
import { plain } from "../turns/prompts.ts";
import type { BackToAuthor, Pipeline, StagedTurn } from "../turns/stage.ts";
import { type Ending, failure } from "../turns/turn.ts";
import { escalation } from "./escalation.ts";
import { followingOf } from "./landing/following.ts";
import { resumePutOff, turnEnded } from "./landing/put-off.ts";
import { landing } from "./landing/stage.ts";
import { review } from "./review.ts";
import { nextPosition, type Position, type StageEvent } from "./stages.ts";
import type { StageRunner, StepResult } from "./step.ts";
import { takeExpertsVerdict } from "./verdicts.ts";

const RUNNERS: Record<Stage, StageRunner> = { review, escalation, landing };
/** The codes with which an author's run says that it has no tries left. */
const OUT_OF_TRIES: unknown[] = ["check_failed", "loop"];

function nextFor(spec: Spec, turn: TurnRecord, from: Position, event: StageEvent): Position | "end" {
  return nextPosition(from, event, (stage) => RUNNERS[stage].isWanted(spec, turn));
}

/** Takes one project's turns through the stages that follow their authors' work. */
export class FleetPipeline implements Pipeline {
  constructor(
    private readonly fleet: Fleet,
    private readonly supervisor: Supervisor,
  ) {}

  get following(): Pipeline["following"] {
    return followingOf(this.fleet);
  }

  resume(inherited: Record<string, Omit<Launch, "home">>): void {
    followingOf(this.fleet).resume(inherited);
    if (this.fleet.attended) resumePutOff(this.fleet);
  }

  stageAfter({ spec }: AgentRecord, turn: TurnRecord, { outcome, problem }: Ending): Stage | undefined {
    const event = outcome === "completed" ? "pass" : OUT_OF_TRIES.includes(problem?.code) ? "exhaust" : "halt";
    const next = nextFor(spec, turn, "author", event);
    return next === "end" || next === "author" ? undefined : next;
  }

  async run(record: AgentRecord, staged: StagedTurn): Promise<Ending | BackToAuthor> {
    const author = this.fleet.agent(record);
    const turn = staged.turn.record;
    try {
      for (;;) {
        staged.signal.throwIfAborted();
        const stage = turn.stage as Stage;
        staged.doing(stage);
        const result = await RUNNERS[stage].run({ author, staged, call: this.#callFor(author, staged) });
        if (result.event === "retry") return { progress: goingBack(turn, result) };
        const next = nextFor(record.spec, turn, stage, result.event);
        const ending: Ending = result.event === "pass" ? { outcome: "completed" } : result.ending;
        author.updateTurn(turn, { ...result.progress, cause: ending.error });
        if (next === "end") return ending;
        author.updateTurn(turn, { stage: next as Stage });
        author.save(turn);
      }
    } catch (error) {
      return staged.stopped ?? failure(error);
    }
  }

  ended(agent: AgentRecord, turn: TurnRecord, launch?: Launch): void {
    const env = launch?.env ?? (this.fleet.attended ? this.fleet.env : undefined);
    if (agent.spec.judges) takeExpertsVerdict(this.fleet, agent, turn);
    if (agent.spec.merge) queueMicrotask(() => turnEnded(this.fleet, agent, turn, env));
    // The removal starts once the end has been stored.
    if (agent.spec.review) queueMicrotask(() => inBackground(dismissReviewers(this.fleet, agent.key)));
  }

  #callFor({ record }: Agent, { turn, launch, signal }: StagedTurn): Call {
    const { id, stage, returns = 0, window } = turn.record;
    return {
      id: `${record.key} ${id} ${stage} ${returns}`,
      caller: { window, env: launch.env, folder: record.spec.place.cwd, whole: false },
      supervisor: this.supervisor,
      fleet: this.fleet,
      configProblem: undefined,
      fromAgent: true,
      cancelled: signal,
      gone: signal,
    };
  }
}

/** The author's next run starts as a new turn's does, with fresh tries for `verify`, and new doubts go back to it. */
function goingBack(turn: TurnRecord, { message, progress }: StepResult & { event: "retry" }): TurnProgress {
  return {
    stage: undefined,
    returns: (turn.returns ?? 0) + 1,
    prompt: plain(message),
    summary: turn.summary ?? turn.result.text,
    retries: 0,
    doubtsSent: undefined,
    crash: undefined,
    ...progress,
  };
}
