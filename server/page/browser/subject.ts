import { signal } from "@preact/signals";
import { problemOf } from "../../../registry/refusal.ts";
import type { Budget } from "../../../registry/schemas/options.ts";
import type { WayOut } from "../../../registry/schemas/problems.ts";
import { errorText } from "./wording.ts";

/** What buttons act on: an agent, or a batch. */
export class Subject {
  /** What came of the last button. */
  readonly said = signal<{ text: string; refused?: boolean; ways_out?: WayOut[] }>();
  /** What the user has typed for a budget that is used up. */
  readonly budget = signal<Budget>();
  /** The fields of a dialog whose call has not succeeded. */
  fields: { branch?: string; message?: string } = {};

  /** `address` is how calls name it. */
  constructor(readonly address: { agent_id: string; key?: string }) {}

  refuse(error: unknown): void {
    this.said.value = { text: errorText(error), refused: true, ways_out: problemOf(error).ways_out };
  }
}
