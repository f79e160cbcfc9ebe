import type { SessionUpdate, ToolCallUpdate } from "@agentclientprotocol/sdk/unstable";
import { z } from "zod";
import type { Gate } from "../../gate/contract.ts";
import { shellQuote } from "../../text.ts";
import { Admissions, type CallEffect } from "../admissions.ts";
import { type AcpTurn, isOver } from "./acp-turn.ts";

const CHANGING_KINDS = new Set<unknown>(["execute", "edit", "delete", "move"]);

/** The gate, for a program that asks permission before it acts. */
export class AcpPermissions {
  readonly #admissions: Admissions;
  readonly #asked = new Set<string>();
  /** The calls that would run a command or write. Later updates need not repeat the kind. */
  readonly #changing = new Set<string>();

  constructor(
    private readonly name: string,
    private readonly gate: Gate,
  ) {
    this.#admissions = new Admissions(gate);
  }

  /** Gives the reason if the call is refused. */
  async judge(
    { toolCallId: id, name, title }: ToolCallUpdate,
    effect: CallEffect,
    turn: AcpTurn,
  ): Promise<string | undefined> {
    this.#asked.add(id);
    const verdict = await this.#admissions.judge(id, name ?? title ?? id, effect, turn.signal);
    return verdict.allowed ? undefined : verdict.reason;
  }

  /** Must see every update: it ends admitted calls, and fails a turn in which the program acted without asking. */
  observe(update: SessionUpdate, turn: AcpTurn): void {
    if (!("toolCallId" in update)) return;
    const id = update.toolCallId;
    if (CHANGING_KINDS.has(update.kind)) this.#changing.add(id);
    if (!isOver(update)) return;
    const changed = this.#changing.delete(id) && update.status === "completed";
    if (this.#asked.delete(id)) turn.addNote(this.#admissions.end(id));
    else if (changed) {
      const fault = `${this.name} ran a command or wrote a file without asking, so deleg8's rules cannot hold.`;
      turn.stop({ outcome: "failed", error: this.gate.refuse(`${fault} Set it to ask permission for each.`) });
    }
  }

  endTurn(): Promise<void> {
    this.#asked.clear();
    this.#changing.clear();
    return this.#admissions.endAll();
  }
}

const CommandInput = z.object({
  command: z.union([z.string(), z.array(z.string()).transform((argv) => argv.map(shellQuote).join(" "))]),
  cwd: z.string().optional().catch(undefined),
});

/** Reads a call by the kinds that the protocol defines. */
export function readByKind({ kind, title, rawInput, locations, content }: ToolCallUpdate): CallEffect {
  const places = [...(locations ?? []), ...(content ?? [])];
  const paths = [...new Set(places.flatMap((place) => ("path" in place ? place.path : [])))];
  switch (kind) {
    case "execute": {
      const { data } = CommandInput.safeParse(rawInput);
      return data && { kind: "command", ...data };
    }
    case "edit":
    case "delete":
    case "move":
      return paths.length > 0 ? { kind: "write", paths } : undefined;
    case "read":
    case "search":
      return { kind: "read", paths };
    case "fetch":
      return { kind: "web", request: JSON.stringify([title, rawInput, content].filter(Boolean)) };
    default:
      return undefined;
  }
}
