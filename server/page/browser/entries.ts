import type { Frame } from "../../../registry/schemas/results.ts";

export type FrameOf<Type> = Frame & { type: Type };

/** What the transcript draws as one thing. A `gap` stands for the frames before `seq` that have not been fetched. */
export type Entry = (Frame & { result?: FrameOf<"tool_result"> }) | { type: "gap"; seq: number };

const ENDS_REPLY: Entry["type"][] = ["tool_call", "tool_result", "check", "prompt"];

/** Joins the pieces of each reply, gives each tool call its result, and leaves out replies that were begun again. */
export function entriesOf(frames: Frame[]): Entry[] {
  const entries: Entry[] = [];
  const calls = new Map<string, Frame & { result?: Frame }>();
  for (const [index, frame] of frames.entries()) {
    const before = frames[index - 1];
    if (frame.seq !== (before?.seq ?? 0) + 1) entries.push({ type: "gap", seq: frame.seq });
    const last = entries.at(-1);
    const call = frame.type === "tool_result" && calls.get(frame.id);
    if (frame.type === "restart") {
      const tail = entries.splice(entries.findLastIndex(({ type }) => ENDS_REPLY.includes(type)) + 1);
      entries.push(...tail.filter(({ type }) => type !== "text"));
    }
    if (call) call.result = frame;
    else if (frame.type === "text" && last?.type === "text" && before?.type === "text") last.text += frame.text;
    else {
      const entry = { ...frame };
      if (entry.type === "tool_call") calls.set(entry.id, entry);
      entries.push(entry);
    }
  }
  return entries;
}
