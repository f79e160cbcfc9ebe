import type { BackendEvent } from "./contract.ts";

/** The model's text since its last tool call, as events. Each message of it is a paragraph. */
export class ReplyText {
  /** The text of the newest message, so far. */
  latest = "";
  #finished = "";
  #gap = "";

  constructor(private readonly emit: (event: BackendEvent) => void) {}

  /** A message that `replaces` an unfinished one voids its text. One that `continues` the last is no new paragraph. */
  begin({ replaces, continues }: { replaces: boolean; continues?: boolean }): void {
    if (replaces && this.latest) {
      this.emit({ type: "restart" });
      if (this.#finished) this.emit({ type: "text", text: this.#finished });
    } else this.#finished += this.latest;
    this.#gap = this.#finished && !continues ? "\n\n" : "";
    this.latest = "";
  }

  say(piece: string | undefined): void {
    if (!piece) return;
    const text = this.latest ? piece : this.#gap + piece;
    this.latest += text;
    this.emit({ type: "text", text });
  }
}
