import { Refusal } from "../../registry/refusal.ts";
import type { Frame } from "../../registry/schemas/results.ts";
import { describeCall, oneLine } from "../../registry/text.ts";
import type { InputOf } from "../catalog.ts";
import { Client } from "../client/client.ts";
import { checkText, evidence, lines, taskText } from "./facts.ts";
import { printPiece } from "./terminal.ts";
import { lockText, RESTART_TEXT } from "./words.ts";

const RESULT_ROOM = 200;
/** Half of a line end or of a character, which the next frame completes. */
const UNFINISHED = /[\r\ud800-\udbff]?$/;

function frameText(frame: Frame): string {
  switch (frame.type) {
    case "prompt":
      return `turn ${frame.turn}: ${frame.text}\n`;
    case "tool_call":
      return `call: ${describeCall(frame.name, frame.input)}`;
    case "tool_result":
      return `  ${frame.failed ? "failed" : "ok"}: ${oneLine(frame.output, RESULT_ROOM)}`;
    case "task":
      return `task: ${taskText(frame)}`;
    case "check":
      return `check: ${checkText(frame)}`;
    case "lock":
      return `lock: ${lockText(frame)}`;
    case "end":
      return `\n${lines(`turn ${frame.turn} ${frame.outcome}`, evidence(frame))}\n`;
    case "restart":
      return `restart: ${RESTART_TEXT}`;
    case "quota":
      return `quota: ${frame.error}`;
    default:
      return `${frame.type}: ${frame.text}`;
  }
}

/** Gives each frame's text in turn. A reply runs on from frame to frame, and all else starts a line. */
function narrator(): (frame: Frame) => string {
  let midLine = false;
  let heldBack = "";
  return (frame) => {
    const text = heldBack + (frame.type === "text" ? frame.text : `${midLine ? "\n" : ""}${frameText(frame)}\n`);
    const cut = text.search(UNFINISHED);
    heldBack = text.slice(cut);
    midLine = !text.endsWith("\n");
    return text.slice(0, cut);
  };
}

/** `deleg8 output ID --follow`. Leaving it leaves the agent at work. */
export async function follow({ agent_id, format, jq, since_seq }: InputOf<"output">, json: boolean): Promise<void> {
  if (jq || (format && format !== "raw"))
    throw new Refusal(
      "invalid_input",
      "--follow streams the transcript, so it takes no --jq, and of the formats only raw.",
      "follow",
    );
  const show = json || format ? (frame: Frame): string => `${JSON.stringify(frame)}\n` : narrator();
  const client = new Client({ whole: true });
  for await (const frames of client.follow({ agent_id, since_seq })) await printPiece(frames.map(show).join(""));
  // A turn that was called off before it began has an outcome and no frames.
  const { agent } = (await client.call("inspect", { agent_id, before: 0 })).details;
  if (agent.outcome && agent.outcome !== "completed") process.exitCode = 1;
}
