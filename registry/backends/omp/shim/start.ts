import type { ToolInput, ToolResult } from "@oh-my-pi/pi-coding-agent";
import { reset as forgetFiles } from "@oh-my-pi/pi-coding-agent/capability";
import type { Extension } from "./extension.ts";
import { installGate } from "./gate.ts";
import { ignoreProjectCode, storeOnlyClaimedSessions } from "./isolation.ts";
import { watchResponses } from "./limits.ts";
import { followOrders, hello, question, report } from "./link.ts";
import { catalogueOnce } from "./models.ts";
import { Seat } from "./seat.ts";
import { checkSwitches } from "./switches.ts";

/** Prepares the process, and gives what to do for each of its sessions. */
export async function start(): Promise<Extension> {
  const { tools, neutral, shared } = await hello();
  const seats = new Map<string, Seat>();
  installGate(tools.map(({ name }) => name));
  watchResponses();
  catalogueOnce();
  storeOnlyClaimedSessions();
  await ignoreProjectCode(neutral);
  await checkSwitches();
  void followOrders(seats);

  return (omp) => {
    let id = "";
    // omp keeps the instructions that it has read for the life of the process.
    forgetFiles();
    for (const { name, description, parameters } of tools) {
      omp.registerTool({
        name,
        label: name,
        description,
        parameters,
        loadMode: "essential",
        async execute(_: string, input: ToolInput, signal?: AbortSignal): Promise<ToolResult> {
          return { content: [{ type: "text", text: await question(id, "tool", { name, input }, signal) }] };
        },
      });
    }
    omp.on("session_start", (_, context) => {
      const seat = new Seat(context, shared);
      id = seat.id;
      seats.set(id, seat);
      return report({ type: "seated", seat: id });
    });
    omp.on("before_agent_start", ({ systemPrompt }) => {
      const more = seats.get(id)?.instructions() ?? [];
      return more.length > 0 ? { systemPrompt: [...systemPrompt, ...more] } : undefined;
    });
    omp.on("session_shutdown", async () => {
      await seats.get(id)?.close();
      seats.delete(id);
    });
  };
}
