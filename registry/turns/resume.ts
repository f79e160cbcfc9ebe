import { hasEnded } from "../processes/ended.ts";
import type { Prompt } from "../schemas/conversation.ts";
import type { FrameRows } from "../store/frames.ts";
import type { Crash, TurnRecord } from "../store/records.ts";
import { describeCall } from "../text.ts";
import { StartOverdue } from "./models.ts";
import { afterCrash } from "./prompts.ts";

/** A turn that brings its process down each time must not do so all night. */
export const MOST_RESUMES = 2;

/** A caller who waits for a turn is told of a crash, and decides. */
function isUnattended({ resumes, awaited, window }: TurnRecord): boolean {
  return resumes === true && (!awaited || hasEnded(window.pid));
}

/** Whether a turn that a crash has cut goes on by itself. */
export function mayResume(turn: TurnRecord): boolean {
  return isUnattended(turn) && (turn.result.resumed ?? 0) < MOST_RESUMES;
}

/**
 * A backend that is killed as it starts fails like one that cannot start, so a turn that would go on after a crash
 * tries again. The model has seen nothing yet.
 */
export async function startingAgain<T>(
  turn: TurnRecord | undefined,
  signal: AbortSignal,
  start: () => Promise<T>,
): Promise<T> {
  const errors: unknown[] = [];
  for (;;) {
    try {
      return await start();
    } catch (error) {
      if (!turn || !isUnattended(turn) || signal.aborted || error instanceof StartOverdue) throw error;
      // The first error says most: a fallback model, for one, is tried only once.
      if (errors.push(error) > MOST_RESUMES) throw errors[0];
    }
  }
}

/** What a cut turn's transcript says of the moment of the crash. */
export function readCrash(frames: FrameRows, turn: TurnRecord): Crash {
  const calls: string[] = [];
  const returned = new Set<string>();
  let answered = false;
  for (const { frame } of frames.backwards(turn.agent, turn.since_seq ?? 0, Number.MAX_SAFE_INTEGER)) {
    // What came before a fallback took over was said by another model.
    if (frame.type === "prompt" || frame.type === "fallback") break;
    answered ||= frame.type === "text" || frame.type === "tool_call";
    // A backend that is going down may still report its cut command as failed.
    if (frame.type === "tool_result" && (!frame.failed || calls.length + returned.size > 0)) returned.add(frame.id);
    if (frame.type === "tool_call" && !returned.has(frame.id)) calls.unshift(describeCall(frame.name, frame.input));
  }
  return { calls, answered };
}

/**
 * What a cut turn goes on with. Until the model has answered, nothing shows whether the backend has stored the
 * message. The model has then done nothing about it, so saying it again cannot make anything happen twice.
 */
export function resumingPrompt({ crash }: TurnRecord, message: Prompt): Prompt {
  if (!crash) return message;
  return afterCrash(crash.calls, message.text && !crash.answered ? message : undefined);
}
