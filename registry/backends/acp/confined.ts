import type { Needs } from "../../gate/contract.ts";
import { findable, tagged } from "../../processes/tags.ts";
import type { Launch, Opening } from "../contract.ts";
import { AcpHost, type HostOptions } from "./host.ts";

/**
 * Starts a process for one agent, inside that agent's sandbox, for a program whose commands cannot be wrapped.
 * `needs` is what the program itself must be able to write, and what it must not.
 */
export async function startConfined(
  name: string,
  { command, env }: Pick<Launch, "command" | "env">,
  { cwd, gate, tag }: Pick<Opening, "cwd" | "gate" | "tag">,
  needs: Needs,
  options?: HostOptions,
): Promise<AcpHost> {
  const wrapper = await gate.confine(needs);
  return await AcpHost.start(
    name,
    [...findable(tag), ...wrapper, ...command],
    cwd,
    { ...env, ...tagged(tag) },
    options,
  );
}
