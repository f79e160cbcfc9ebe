import type { Store } from "../store/store.ts";
import { clip, describeCall } from "../text.ts";

const RECAP = 100_000;
/** A long brief still fits into the part of the recap that is never left out. */
const RECAP_ITEM = 40_000;

/** What an agent's transcript says of its conversation, for a new one that takes its place. Empty for a new agent. */
export async function recap(store: Store, agent: string): Promise<string> {
  let text = "";
  for await (const { frame } of store.frames.after(agent, 0, ["tool_result"])) {
    if (frame.type === "text") text += frame.text;
    else if (frame.type === "tool_call") text += `\n[you called ${describeCall(frame.name, frame.input)}]\n`;
    else if (frame.type === "prompt" || frame.type === "steer" || frame.type === "reports") {
      const images = frame.type === "prompt" ? frame.images.map((path) => `\n[image ${path}]`).join("") : "";
      text += `\n[message] ${clip(frame.text.replace(/^.*<\/earlier>\n/s, ""), RECAP_ITEM)}${images}\n[you] `;
    }
    if (text.length > 2 * RECAP) text = clip(text, RECAP);
  }
  return clip(text, RECAP);
}
