import type { BackendEvent } from "../backends/contract.ts";
import { describeCall } from "../text.ts";

/** The most calls that a cycle may have. */
const CYCLE = 4;
/** After this many repeats in a row, the files are looked at. They are looked at again after each `SPAN` more. */
const FIRST_LOOK = 2;
/** Cycles of one, two and three calls are then at the same place, so edits that take each other back count as none. */
const SPAN = 6;
/** A call that takes this long waits for something, and repeating it costs little. */
const WAIT_MS = 10_000;
/** The backends' tools that read on from a running command. */
const POLLING_TOOL = /wait|stdin|output/i;
/** omp adds this to a command's output, and it differs from run to run. */
const WALL_TIME = /^Wall time:.*$/gm;

interface LoopOptions {
  /** A digest of all that the agent has changed. */
  files(): Promise<unknown>;
  /** Called with the repeated calls, and again if they go on. */
  found(calls: string[]): void;
}

/** Notices a model that repeats the same calls with the same results, and changes no file. */
export class LoopWatch {
  readonly #open = new Map<string, { name: string; input: unknown; at: number }>();
  #recent: { digest: unknown; call: string }[] = [];
  #repeats = 0;
  #files?: Promise<unknown>;

  constructor(private readonly options: LoopOptions) {}

  async event(event: BackendEvent): Promise<void> {
    if (event.type === "tool_call") this.#open.set(event.id, { ...event, at: performance.now() });
    const call = event.type === "tool_result" && this.#open.get(event.id);
    if (!call) return;
    this.#open.delete(event.id);
    const { name, input, at } = call;
    // A model may describe the same command in new words each time.
    const asked = JSON.stringify([name, Object(input).command ?? input]);
    if (performance.now() - at >= WAIT_MS || POLLING_TOOL.test(name) || /(\b|\\n)sleep\b/.test(asked)) {
      this.#recent = [];
      return;
    }
    const digest = Bun.hash(asked + event.output.replace(WALL_TIME, ""));
    this.#repeats = this.#recent.some((each) => each.digest === digest) ? this.#repeats + 1 : 0;
    this.#recent = [...this.#recent, { digest, call: describeCall(name, input) }].slice(-CYCLE);
    if (this.#repeats % SPAN === FIRST_LOOK) await this.#compareFiles();
  }

  async #compareFiles(): Promise<void> {
    const calls = [...new Set(this.#recent.map(({ call }) => call))];
    const earlier = this.#repeats > FIRST_LOOK && this.#files;
    this.#files = this.options.files();
    const [before, now] = await Promise.all([earlier, this.#files]);
    if (before === now) this.options.found(calls);
  }
}
