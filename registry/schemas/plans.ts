import { z } from "zod";

/** What the caller saw when it decided on the call. If that no longer holds, the call is refused. */
const expected = z.strictObject({
  /** The agent's key, since a name can pass to a new agent. */
  key: z.string().optional(),
  /** The id of the turn to stop, steer or interrupt. */
  turn: z.int().optional(),
  /** That of a dry run. */
  version: z.string().optional(),
});

/** These travel in a call's input, so that a daemon too old to know them refuses the call. MCP does not list them. */
export const conditions = z.object({ dry_run: z.boolean().optional(), expect: expected.optional() });

export type Conditions = z.infer<typeof conditions>;
export type Expected = z.infer<typeof expected>;

/** The result of a dry run: what the call would touch. */
export interface Plan {
  /** The turn's number, if it has begun. */
  turn?: number;
  /** The turn is not the last that ran. */
  earlier?: boolean;
  /** The message of a turn that has not begun. */
  message?: string;
  files?: string[];
  /** Those of the files that change in the user's checkout as well as in the worktree. */
  merged?: string[];
  /** Files that stay as they are. */
  left?: string[];
  /** For a batch: the agents concerned. */
  agents?: string[];
  /** For a batch: those that have work, and are left out as unfinished, doubted or rejected. */
  left_out?: string[];
  /** The other messages that wait. */
  waiting?: string[];
  /** Changes with any of these, and whenever the agent runs. */
  version: string;
}
