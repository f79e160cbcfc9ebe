import type { Launch } from "../backends/contract.ts";
import type { AgentRecord, Stage, TurnProgress, TurnRecord } from "../store/records.ts";
import type { Ending, Turn } from "./turn.ts";

/** The turn goes back to its author's queue. `progress` has the new prompt. */
export interface BackToAuthor {
  progress: TurnProgress;
}

/** What follows an author's work, such as its review. It is in `pipeline/`, which may start other agents. */
export interface Pipeline {
  /** Of pull requests. While it has launches the daemon stays, and they go to the next one as those of open turns do. */
  readonly following: { launches: [string, Launch][] };
  /** Takes up what the last daemon was doing outside any turn, with the launches that it has handed on. */
  resume(inherited: Record<string, Omit<Launch, "home">>): void;
  /** The stage that takes the turn when its author's run has ended so. With none, that is the turn's ending. */
  stageAfter(agent: AgentRecord, turn: TurnRecord, ending: Ending): Stage | undefined;
  /** Goes on from the turn's stored stage. Never rejects. */
  run(agent: AgentRecord, staged: StagedTurn): Promise<Ending | BackToAuthor>;
  /** Called while any turn's end is being stored. */
  ended(agent: AgentRecord, turn: TurnRecord, launch?: Launch): void;
}

/** A turn while the pipeline has it. Its agent is `running`, but has no run, and so holds no place of `max_running`. */
export class StagedTurn {
  activity: { text: string; since: number } = { text: "finishing", since: Date.now() };
  /** With `interrupted`, the daemon is leaving, and the next one goes on from the stored stage. */
  stopped?: Ending;
  readonly #controller = new AbortController();

  constructor(
    readonly turn: Turn,
    readonly launch: Launch,
  ) {}

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  doing(text: string): void {
    if (text !== this.activity.text) this.activity = { text, since: Date.now() };
  }

  stop(ending: Ending): void {
    this.stopped ??= ending;
    this.#controller.abort(new Error(ending.error));
  }
}
