import type { Refusal } from "../refusal.ts";
import type { WritePlan } from "../sandbox/plan.ts";
import type { Spelling } from "./commands.ts";
import type { Reach } from "./reach.ts";
import type { Scope } from "./scope.ts";

/** What a recorder needs of its gate. */
export interface RecorderOwner {
  /** It changes with the agent's rules. */
  readonly scope: Scope;
  readonly reach: Reach;
  /** Records a violation, and tells the model with the next result. */
  report(violation: Refusal): void;
  /** Ends the agent's commands and its turn. */
  fail(error: string): void;
}

/** Finds what an agent's commands write, and puts it in the journal: by the watcher, or else by comparison. */
export interface Recorder {
  /** The plan for the OS sandbox, and what goes inside that, before a command's own argv. */
  wrap(): Promise<{ plan: WritePlan; launcher: string[] }>;
  /** Call before a command runs. Gives the function to call at its result. */
  startCommand(command?: Spelling[]): Promise<() => Promise<void> | void>;
  /** Call before `verify`, and at the end of a turn. */
  tidy(): Promise<void>;
  /** Call when the agent's processes have ended. */
  close(): void;
}
