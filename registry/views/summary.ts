import type { Frame, TurnSummary } from "../schemas/results.ts";
import { describeCall, oneLine } from "../text.ts";
import { changesNote, compact, type ViewLimits } from "./agent.ts";

/** The frames that a summary does without, which are also the large ones. */
export const NOT_SUMMARISED: string[] = ["text", "restart", "tool_result", "lock", "task"];

/** Adds a frame to the summary of its turn, and gives about how many characters that added. */
export function summarise(turns: TurnSummary[], frame: Frame, { items }: ViewLimits): number {
  const before = turns.at(-1);
  const turn = before?.turn === frame.turn ? before : { turn: frame.turn };
  if (turn !== before) turns.push(turn);
  const push = (list: "tool_calls" | "messages" | "violations", line: string): number => {
    turn[list] ??= [];
    turn[list].push(line);
    return line.length + 3;
  };
  const text = oneLine("text" in frame ? frame.text : "", 200);

  if (frame.type === "tool_call") return push("tool_calls", describeCall(frame.name, frame.input));
  if (frame.type === "check")
    return push("tool_calls", `verify ${oneLine(frame.command, 160)}: exit ${frame.exit_code}`);
  if (frame.type === "msg") return push("messages", text);
  if (frame.type === "violation") return push("violations", text);
  if (frame.type === "prompt") turn.prompt ??= text;
  if (frame.type !== "end") return text.length;

  const { outcome, error, changed_files, unattributed_files } = frame;
  const all = [...changed_files, ...unattributed_files];
  const note =
    all.length > Math.min(changed_files.length, items) ? `${all.length} files in all.` : changesNote(outcome, all);
  const ending = compact({ outcome, error, changed_files: changed_files.slice(0, items), note });
  Object.assign(turn, ending);
  return JSON.stringify(ending).length;
}
