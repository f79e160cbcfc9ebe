import type { Check, Frame } from "../../../registry/schemas/results.ts";
import { describeCall, oneLine } from "../../../registry/text.ts";
import { counted, dotted, lockText, RESTART_TEXT, toneOf } from "../../cli/words.ts";
import { type Child, element, folded } from "./dom.ts";

/** How each kind of frame looks. */

const PROMPT_ROOM = 600;

const pre = (text: unknown): HTMLElement =>
  element("pre", "", typeof text === "string" ? text : JSON.stringify(text, null, 2));
const label = (text: string): HTMLElement => element("b", "", text);
const event = (tone: string, name: string, text: Child): HTMLElement =>
  element("p", `event ${tone}`, label(name), element("span", "", text));

export function checkView({ command, exit_code, output = "" }: Check): HTMLElement {
  const heading = [label("check"), element("code", "", `${command}: ${exit_code ? `exit ${exit_code}` : "passed"}`)];
  return folded(`event ${exit_code ? "bad" : "good"}`, heading, () => pre(output || "No output."));
}

function promptView({ type, turn, at, text }: Frame & { text: string }): HTMLElement {
  const heading = dotted(type === "steer" ? "Steered" : `Turn ${turn}`, new Date(at).toLocaleTimeString());
  const isLong = text.length > PROMPT_ROOM;
  const body = isLong ? folded("", [oneLine(text, 120)], () => pre(text)) : element("p", "", text);
  return element("div", type === "steer" ? "prompt steer" : "prompt", label(heading), body);
}

function endView({ outcome, error, changed_files }: Frame & { type: "end" }): HTMLElement {
  const text = dotted(`${counted(changed_files.length, "file")} changed`, error);
  return event(`end ${toneOf({ outcome })}`, outcome.replace("_", " "), text);
}

export function frameView(frame: Frame): HTMLElement {
  switch (frame.type) {
    case "text":
      return element("p", "reply", frame.text);
    case "prompt":
    case "steer":
      return promptView(frame);
    case "tool_call":
      return folded("event call", [label("call"), element("code", "", describeCall(frame.name, frame.input))], () =>
        pre(frame.input),
      );
    case "tool_result": {
      const { failed, output } = frame;
      const heading = [label(failed ? "failed" : ""), element("code", "", oneLine(output, 160) || "no output")];
      return folded(`event result ${failed ? "bad" : ""}`, heading, () => pre(output));
    }
    case "check":
      return checkView(frame);
    case "task":
      return event("", "task", dotted(frame.label, frame.status.replace("_", " ")));
    case "lock":
      return event(frame.phase === "waiting" ? "waiting" : "held", "lock", lockText(frame));
    case "restart":
      return event("waiting", "restart", RESTART_TEXT);
    case "violation":
      return event("bad", "refused", frame.text);
    case "end":
      return endView(frame);
    default:
      return event("waiting", frame.type, frame.type === "quota" ? frame.error : frame.text);
  }
}
