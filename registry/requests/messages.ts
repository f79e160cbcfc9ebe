import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import type { Ability, Backend } from "../backends/contract.ts";
import { Refusal } from "../refusal.ts";
import type { Prompt } from "../schemas/conversation.ts";
import type { SpawnInput } from "../schemas/inputs.ts";
import type { AgentView } from "../schemas/results.ts";
import type { AgentRecord, TurnRecord } from "../store/records.ts";
import { emptyResult, type Turn } from "../turns/turn.ts";
import { agentView, progressLine } from "../views/agent.ts";
import { markTold } from "../views/notices.ts";
import { readImages } from "./images.ts";

/** What `spawn` and `send` share: taking a message in, and answering with its result. */

export function requireAbility(name: string, backend: Backend, ability: Ability, field: string): void {
  if (backend.lacks.includes(ability))
    throw new Refusal("unsupported", `${field}: ${name} cannot do this. Leave it out, or use another backend.`, field);
}

export function briefOf(call: Call, { initial_prompt: text, images }: SpawnInput): Prompt | undefined {
  if (images?.length && !text)
    throw new Refusal("invalid_input", "images: they go with a message. Give an initial_prompt.", "images");
  const read = readImages(call, images ?? call.fleet.config.images);
  return text === undefined ? undefined : { text, images: read };
}

export function newTurn(
  { id, caller, fleet }: Pick<Call, "id" | "fleet"> & { caller: Pick<Call["caller"], "window" | "env"> },
  agent: { record: AgentRecord },
  { text, images }: Prompt,
  options: Partial<TurnRecord>,
): Omit<TurnRecord, "id"> {
  return {
    agent: agent.record.key,
    call: id,
    window: caller.window,
    phase: "queued",
    urgent: false,
    prompt: { text: fleet.secrets.seal(text, caller.env), images },
    ranMs: 0,
    retries: 0,
    result: emptyResult(),
    ...options,
  };
}

/** A call that is tried again must not give its message to a new agent of the same name. */
export function refuseIfAgentWasRemoved({ id, fleet }: Call, name: string): void {
  if (fleet.store.receipts.get(id))
    throw new Refusal(
      "removed",
      `${name} took this call, but was removed before it was answered. Use list to see what is left.`,
      name,
    );
}

/** The turn that this very call sent before its connection was lost. */
export function earlierTurn({ id, fleet }: Call, { queue }: Agent): Turn | undefined {
  const record = fleet.store.turns.byCall(id);
  const live = queue.all.flatMap((turn) => [turn, ...turn.joined]);
  return record && (live.find((turn) => turn.record.id === record.id) ?? { record, joined: [] });
}

/** Waits until `reached`. Cancelling the call aborts the turn; losing the connection does not. */
export async function follow(call: Call, agent: Agent, turn: Turn, reached: () => boolean): Promise<void> {
  call.progress = () => progressLine(call.fleet, agent);
  await call.fleet.changes.until(() => turn.record.phase === "ended" || reached(), call.gone);
  if (call.cancelled.aborted) await agent.queue.stop(turn, { outcome: "aborted", error: "The call was cancelled." });
}

export async function answer(
  call: Call,
  agent: Agent,
  turn: Turn,
  background = false,
  warnings?: string[],
): Promise<AgentView> {
  if (background) {
    await call.fleet.store.flush();
    return agentView(call, agent, turn.record, warnings);
  }
  await follow(call, agent, turn, () => agent.held || agent.waitReason?.long === true);
  agent.queue.leave(turn);
  markTold(call, [agent.record.name]);
  const view = agentView(call, agent, turn.record, warnings);
  if (view.outcome) return view;
  const error = agent.held
    ? "The turn is held; see waiting. It runs once that is put right."
    : "The turn has not ended; see waiting. It goes on by itself, and wait gives its result.";
  return { ...view, error };
}
