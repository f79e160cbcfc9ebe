import type { Frame, Inspected } from "../../../registry/schemas/results.ts";
import { harmless } from "../../cli/words.ts";
import { call } from "./api.ts";
import { byId } from "./dom.ts";
import { frameView } from "./frame-view.ts";

/** While it follows the end, the transcript drops its start beyond this many frames or characters. */
const KEPT_FRAMES = 600;
const KEPT_TEXT = 600_000;
const NEAR_END_PX = 40;

const panel = byId("transcript");
const list = byId("frames");
const earlier = byId("earlier");

/** Removes the reply since the last tool call, check or prompt. Other frames may stand between its parts. */
function removeVoidReply(): void {
  for (const shown of [...list.children].reverse()) {
    if (shown.matches("details.event, .prompt:not(.steer)")) return;
    if (shown.matches(".reply")) shown.remove();
  }
}

/** A run of one agent's frames with no gap in it. */
export class Transcript {
  #frames: Frame[] = [];
  #following = true;

  constructor(readonly name: string) {
    this.#redraw([]);
    panel.onscroll = () => {
      if (!panel.hidden) this.#following = panel.scrollHeight - panel.scrollTop - panel.clientHeight < NEAR_END_PX;
    };
  }

  get last(): number {
    return this.#frames.at(-1)?.seq ?? 0;
  }

  /** Whoever has scrolled back is not pulled away by a flood: the frames are fetched again once they return. */
  add(frames: Frame[]): void {
    const fresh = frames.filter(({ seq }) => seq > this.last);
    const [first] = fresh;
    if (!first) return;
    const all = [...this.#frames, ...fresh];
    const text = all.reduce((sum, frame) => sum + ("text" in frame ? frame.text.length : 0), 0);
    if (first.seq === this.last + 1 && all.length <= KEPT_FRAMES && text <= KEPT_TEXT) this.#append(fresh);
    else if (this.#following) this.#redraw(first.seq === this.last + 1 ? all.slice(all.length >> 1) : fresh);
    this.keepUp();
  }

  keepUp(): void {
    if (this.#following) panel.scrollTop = panel.scrollHeight;
  }

  async showEarlier(signal: AbortSignal): Promise<void> {
    const before = this.#frames[0]?.seq;
    const { frames } = await call<Inspected>("inspect", { agent_id: this.name, before }, signal);
    if (this.#frames[0]?.seq !== before) return;
    const fromEnd = panel.scrollHeight - panel.scrollTop;
    this.#following = false;
    this.#redraw([...frames, ...this.#frames]);
    panel.scrollTop = panel.scrollHeight - fromEnd;
  }

  #redraw(frames: Frame[]): void {
    this.#frames = [];
    list.replaceChildren();
    this.#append(frames);
  }

  #append(frames: Frame[]): void {
    for (const frame of frames) {
      if (frame.type === "restart") removeVoidReply();
      const runsOn = frame.type === "text" && this.#frames.at(-1)?.type === "text";
      const reply = list.lastElementChild?.lastChild;
      if (runsOn && reply instanceof Text) reply.appendData(harmless(frame.text));
      else list.append(frameView(frame));
      this.#frames.push(frame);
    }
    earlier.hidden = (this.#frames[0]?.seq ?? 1) === 1;
  }
}
