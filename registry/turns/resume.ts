import { hasEnded } from "../processes/ended.ts";
import type { Prompt } from "../schemas/conversation.ts";
import type { FrameRows } from "../store/frames.ts";
import type { AgentRecord, TurnRecord } from "../store/records.ts";
import { describeCall } from "../text.ts";
import { afterCrash } from "./prompts.ts";

/** A turn that brings its process down each time must not do so all night. */
const MOST_RESUMES = 2;

/** Whether a turn that a crash has cut goes on by itself. A caller who waits for it is told instead, and decides. */
export function mayResume({ resumes, awaited, window, result }: TurnRecord): boolean {
  return resumes === true && (!awaited || hasEnded(window.pid)) && (result.resumed ?? 0) < MOST_RESUMES;
}

/** Notes in a cut turn's record what its transcript says of the moment of the crash. */
export function noteCrash(frames: FrameRows, agent: AgentRecord, turn: TurnRecord): void {
  const calls: string[] = [];
  const returned = new Set<string>();
  let answered = false;
  for (const { frame } of frames.backwards(agent.key, turn.since_seq ?? 0, Number.MAX_SAFE_INTEGER)) {
    if (frame.type === "prompt") break;
    answered ||= frame.type === "text" || frame.type === "tool_call";
    // A backend that is going down may still report its cut command as failed.
    if (frame.type === "tool_result" && (!frame.failed || calls.length + returned.size > 0)) returned.add(frame.id);
    if (frame.type === "tool_call" && !returned.has(frame.id)) calls.unshift(describeCall(frame.name, frame.input));
  }
  turn.crash = answered ? { calls, answeredIn: agent.session } : (turn.crash ?? { calls });
  turn.result.resumed = (turn.result.resumed ?? 0) + 1;
}

/**
 * What a cut turn goes on with. Until the model has answered, nothing shows whether the backend has stored the
 * message. The model has then done nothing about it, so saying it again cannot make anything happen twice.
 */
export function resumingPrompt({ crash }: TurnRecord, message: Prompt, session: string): Prompt {
  if (!crash) return message;
  return afterCrash(crash.calls, message.text && crash.answeredIn !== session ? message : undefined);
}
