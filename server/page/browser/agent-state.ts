import { batch, computed, type Signal, signal } from "@preact/signals";
import type { Details, OverviewRow, Patch, TimelineEvent } from "../../../registry/schemas/page.ts";
import type { Frame } from "../../../registry/schemas/results.ts";
import type { InputOf } from "../../catalog.ts";
import { call, change, NoAnswer } from "./api.ts";
import { lastTurnMs, spansOf } from "./spans.ts";
import { Subject } from "./subject.ts";
import { isBusy } from "./wording.ts";

/** Beyond this many frames or characters, the transcript lets go of what is furthest from the reader. */
const KEPT_FRAMES = 1500;
const KEPT_TEXT = 1_000_000;

/** A message that is being written. */
export interface Draft {
  text: string;
  /** A choice to steer or interrupt holds only for the turn during which it was made. */
  mode?: { name: "steer" | "interrupt"; turn?: number };
  allow?: string[];
  sync?: boolean;
}

/** All that the page knows of one agent, and all that the user has begun for it. */
export class AgentState extends Subject {
  readonly key: string;
  readonly row: Signal<OverviewRow>;
  readonly spans = computed(() => spansOf(this.events.value));
  readonly took = computed(() => lastTurnMs(this.spans.value));
  readonly details = signal<Details>();
  /** By `seq`, perhaps with gaps. */
  readonly frames = signal<Frame[]>([]);
  readonly patch = signal<Patch>();
  readonly draft = signal<Draft>({ text: "" });
  readonly mode = computed((): InputOf<"send">["mode"] => {
    const { mode } = this.draft.value;
    const { state, turn } = this.row.value;
    return mode && state === "running" && mode.turn === turn ? mode.name : "queue";
  });
  readonly sending = signal(false);
  /** The `file:line` of a doubt that the diff is to scroll to. */
  readonly target = signal<string>();
  /** How far each tab is scrolled. */
  readonly scrolled = new Map<string, number>();
  /** The reader is at the transcript's end. */
  following = true;
  /** The last message to which no answer came. Sent again under its id, it cannot run twice. */
  #unanswered?: { id: string; draft: Draft; mode: InputOf<"send">["mode"] };

  constructor(
    row: OverviewRow,
    private readonly events: Signal<TimelineEvent[]>,
  ) {
    super({ agent_id: row.agent_id, key: row.key });
    this.key = row.key;
    this.row = signal(row);
    this.draft.value = JSON.parse(sessionStorage.getItem(row.key) ?? "null") ?? { text: "" };
  }

  update(row: OverviewRow): void {
    const before = this.row.peek();
    if (row.state === "running" && !isBusy(before)) this.said.value = undefined;
    if (JSON.stringify(row) !== JSON.stringify(before)) this.row.value = row;
  }

  edit(change: Partial<Draft>): void {
    this.draft.value = { ...this.draft.peek(), ...change };
    try {
      sessionStorage.setItem(this.key, JSON.stringify(this.draft.peek()));
    } catch {
      // A draft that is too large for the browser's store lasts until a reload.
      sessionStorage.removeItem(this.key);
    }
  }

  /** Keeps its details and transcript current until `signal` fires, or a call fails. */
  async follow(signal: AbortSignal): Promise<void> {
    for (let seen: string | undefined; ; ) {
      const input = { ...this.address, seen, after: this.frames.peek().at(-1)?.seq };
      const { details, frames, version } = await call("inspect", input, { signal });
      seen = version;
      batch(() => {
        this.details.value = details;
        if (frames.length) this.frames.value = [...this.#kept(), ...frames];
      });
    }
  }

  /** Whoever has scrolled back is not pulled away by a flood: the middle goes, and not the start. */
  #kept(): Frame[] {
    const frames = this.frames.peek();
    const size = frames.reduce((sum, frame) => sum + ("text" in frame ? frame.text.length : 0), 0);
    const room = this.following ? 1 : 3;
    if (frames.length <= room * KEPT_FRAMES && size <= room * KEPT_TEXT) return frames;
    return this.following ? frames.slice(frames.length >> 1) : frames.slice(0, frames.length * 0.75);
  }

  async fillGap(before: number): Promise<void> {
    const after = this.frames.peek().findLast(({ seq }) => seq < before)?.seq;
    const { frames } = await call("inspect", { ...this.address, after, before });
    const all = new Map([...this.frames.peek(), ...frames].map((frame) => [frame.seq, frame]));
    this.frames.value = [...all.values()].sort((a, b) => a.seq - b.seq);
  }

  async readDiff(signal: AbortSignal): Promise<void> {
    this.patch.value = await call("patch", this.address, { signal });
  }

  /** The daemon knows what a failed turn goes on with. A new budget lets a held one go. */
  async retry(): Promise<void> {
    const { agent_id, key } = this.address;
    const [budget, { needs }] = [this.budget.peek(), this.row.peek()];
    this.said.value = undefined;
    try {
      if (budget) await change("send", { agent_id, budget }, { key });
      this.budget.value = undefined;
      if (needs === "failed") await change("send", { agent_id, background: true }, { key });
    } catch (error) {
      this.refuse(error);
    }
  }

  async send(): Promise<void> {
    const draft = this.draft.peek();
    if (this.sending.peek() || !draft.text.trim()) return;
    const attempt =
      this.#unanswered?.draft === draft ? this.#unanswered : { id: crypto.randomUUID(), draft, mode: this.mode.peek() };
    const { id, mode } = attempt;
    const { text: message, allow, sync } = draft;
    const { agent_id, key } = this.address;
    const extras = { allow: allow?.length ? allow : undefined, sync, budget: this.budget.peek() };
    const turn = mode === "queue" ? undefined : draft.mode?.turn;
    this.sending.value = true;
    this.said.value = undefined;
    try {
      await change("send", { agent_id, message, mode, background: true, ...extras }, { key, turn }, id);
      this.draft.value = { text: "" };
      this.budget.value = undefined;
      sessionStorage.removeItem(this.key);
      this.following = true;
    } catch (error) {
      if (error instanceof NoAnswer) this.#unanswered = attempt;
      const unknown = "It is not known whether the message arrived. Send it again as it is: it cannot run twice.";
      this.refuse(error instanceof NoAnswer ? unknown : error);
    }
    this.sending.value = false;
  }
}
