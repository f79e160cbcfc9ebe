import type { WritePlan } from "../../policy/contract.ts";
import { sandboxWrapper } from "../../policy/sandbox.ts";
import { marked } from "../../processes/marks.ts";
import type { Launch, Opening } from "../contract.ts";
import { AcpHost } from "./host.ts";

/**
 * Starts a process for one agent, inside that agent's sandbox, for a program whose commands cannot be wrapped.
 * `needs` is what the program itself must be able to write, and what it must not.
 */
export async function startConfined(
  name: string,
  { command, env }: Pick<Launch, "command" | "env">,
  { cwd, gate, mark }: Pick<Opening, "cwd" | "gate" | "mark">,
  needs: Omit<WritePlan, "hidden">,
): Promise<AcpHost> {
  const plan = await gate.plan();
  const wrapper = plan
    ? await sandboxWrapper(
        { ...plan, writable: [...plan.writable, ...needs.writable], readOnly: [...plan.readOnly, ...needs.readOnly] },
        env,
      )
    : [];
  return await AcpHost.start(name, [...wrapper, ...command], cwd, { ...env, ...marked(mark) });
}
