import { signal } from "@preact/signals";
import type { Budget } from "../../../registry/schemas/options.ts";
import type { WayOut } from "../../../registry/schemas/problems.ts";
import { errorText } from "./wording.ts";

/** What came of a button. `refusals` are those of a batch's agents. */
export interface Notice {
  text: string;
  refused?: boolean;
  refusals?: { agent_id: string; text: string; ways_out?: WayOut[] }[];
}

/** What buttons act on: an agent, or a batch. */
export class Subject {
  readonly said = signal<Notice>();
  /** What the user has typed for a budget that is used up. */
  readonly budget = signal<Budget>();
  /** Whether each fold is open. */
  readonly folds = new Map<string, boolean>();
  /** The fields of a dialog whose call has not succeeded. */
  fields: { branch?: string; message?: string } = {};

  /** `address` is how calls name it. */
  constructor(readonly address: { agent_id: string; key?: string }) {}

  refuse(error: unknown): void {
    this.said.value = { text: errorText(error), refused: true };
  }
}
