import { emitKeypressEvents, type Key } from "node:readline";
import { styleText } from "node:util";
import { fitted } from "./terminal.ts";
import type { Tone } from "./words.ts";

interface Line {
  text: string;
  tone?: Tone;
}

export interface Picture {
  /** Stays in place while the rows scroll. */
  head: Line[];
  rows: Line[];
}

const STYLES = { busy: "cyan", waiting: "yellow", good: "green", bad: "red", quiet: "dim" } as const;
const [ENTER, LEAVE] = ["\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"];

/** The whole terminal as one scrolling list, until the process exits. */
export class Screen {
  #top = 0;
  #page = 1;

  constructor(private readonly picture: () => Picture) {
    const { stdin, stdout } = process;
    stdout.write(ENTER);
    stdout.on("resize", () => this.draw());
    process.on("exit", this.close);
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit());
    if (!stdin.isTTY) return;
    emitKeypressEvents(stdin);
    stdin.setRawMode(true).on("keypress", (_, key: Key) => this.#press(key));
  }

  readonly close = (): void => {
    process.off("exit", this.close);
    process.stdout.write(LEAVE);
  };

  draw(): void {
    const { stdout } = process;
    const { head, rows } = this.picture();
    this.#page = Math.max((stdout.rows || 24) - head.length - 1, 1);
    this.#top = Math.max(Math.min(this.#top, rows.length - this.#page), 0);
    const shown = rows.slice(this.#top, this.#top + this.#page);
    const place = `${this.#top + 1}-${this.#top + shown.length} of ${rows.length} · arrows scroll · `;
    const foot: Line = { text: `${shown.length < rows.length ? place : ""}q quits`, tone: "quiet" };
    const lines = [...head, ...shown, foot].map(({ text, tone }) =>
      tone ? styleText(STYLES[tone], fitted(text, stdout)) : fitted(text, stdout),
    );
    stdout.write(`\x1b[H${lines.join("\x1b[K\r\n")}\x1b[J`);
  }

  #press({ name = "", ctrl }: Key): void {
    if (name === "q" || (ctrl && name === "c")) process.exit();
    const page = this.#page;
    const steps = { down: 1, j: 1, up: -1, k: -1, pagedown: page, space: page, pageup: -page, home: -1e9, end: 1e9 };
    this.#top += steps[name as keyof typeof steps] ?? 0;
    this.draw();
  }
}
