import type { Frame } from "../registry/schemas/results.ts";
import type { InputOf, ResultOf, ToolName } from "./catalog.ts";
import { toolNames } from "./catalog.ts";
import { type CallOptions, Client } from "./client/client.ts";
import { scriptEnv } from "./client/script-env.ts";

/** What `import … from "deleg8"` gives. See references/programs.md. */

export { Refusal } from "../registry/refusal.ts";
export type { Plan } from "../registry/schemas/plans.ts";
export type { Code } from "../registry/schemas/problems.ts";
export type { CallOptions, Frame, InputOf, ResultOf, ToolName };

/** The input may be left out where it has no required field. */
type Arguments<Input> = object extends Input
  ? [input?: Input, options?: CallOptions]
  : [input: Input, options?: CallOptions];
type Tools = { [Name in ToolName]: (...args: Arguments<InputOf<Name>>) => Promise<ResultOf<Name>> };

export interface Deleg8 extends Tools, Pick<Client, "dryRun"> {
  /** An agent's transcript as it is written, until the agent has nothing left to do. */
  frames(input: InputOf<"follow">, options?: Pick<CallOptions, "signal">): AsyncGenerator<Frame>;
}

export interface ConnectOptions {
  /** A folder of the project. By default `DELEG8_CWD`, or else the current one. */
  folder?: string;
  /** The environment of the agents, which also says where deleg8's home is. By default the script's, less `.env`. */
  env?: NodeJS.ProcessEnv;
}

/** Starts the daemon if need be. There is nothing to close: only a call under way keeps the process alive. */
export async function connect({
  env = scriptEnv(),
  folder = env.DELEG8_CWD || ".",
}: ConnectOptions = {}): Promise<Deleg8> {
  const client = new Client({ whole: true, keepsResults: true, folder, env });
  await client.call("attend", {});
  const methods = toolNames.map((name) => [
    name,
    (input = {}, options?: CallOptions) => client.call(name, input, options),
  ]);
  return {
    ...(Object.fromEntries(methods) as Tools),
    dryRun: client.dryRun.bind(client),
    async *frames(input, { signal } = {}) {
      for await (const frames of client.follow(input, signal)) yield* frames;
    },
  };
}
