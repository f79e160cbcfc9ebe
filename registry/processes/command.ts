import type { Env } from "../schemas/home.ts";
import { systemPath } from "./path.ts";
import { endTagged, findable, newTag, tagged } from "./tags.ts";

/**
 * Bun gives a child sockets, which `> /dev/stderr` cannot open, so the output goes through a pipe. The exit code follows
 * it there, since what the command leaves running may keep the pipe open. `cat` outlasts a `kill 0` from its very start.
 */
const THROUGH_A_PIPE = `trap '' TERM; { trap - TERM; "$@"; printf '\\0%s %d\\n' "$0" $?; } 2>&1 | command -p cat; exit $PIPESTATUS`;
/** It runs outside any sandbox, so it is the system's own and reads no start-up file. `sh` would drop some variables. */
const BASH = [Bun.which("bash", { PATH: systemPath({}) }) ?? "bash", "--norc", "-p"];
const LONGEST_ENDING = 64;

interface CommandOptions {
  cwd: string;
  env: Env;
  stdin?: string;
  /** At least this many of the output's last characters are kept. */
  kept: number;
  onOutput?(): void;
}

/** A command that is running, with its output and errors as one text. */
export class Command {
  /** Resolves with the exit code, once all that the command printed has been read. */
  readonly exited: Promise<number>;
  readonly pid: number;
  /** Whether the start of the output has been dropped. */
  isCut = false;
  readonly #tag = newTag();
  readonly #ending = new RegExp(`\\0${this.#tag} (\\d+)\\n`);
  readonly #pieces: string[] = [];

  constructor(argv: string[], options: CommandOptions) {
    const { cwd, env, stdin } = options;
    const child = Bun.spawn([...findable(this.#tag), ...BASH, "-c", THROUGH_A_PIPE, this.#tag, ...argv], {
      cwd,
      env: { ...env, ...tagged(this.#tag) },
      stdio: [stdin ? Buffer.from(stdin) : "ignore", "pipe", "ignore"],
      detached: true,
    });
    this.pid = child.pid;
    this.exited = new Promise((resolve, reject) => {
      this.#read(child.stdout, options, resolve).then(() => resolve(child.exited), reject);
    });
  }

  get output(): string {
    const text = this.#pieces.join("");
    return Bun.stripANSI(text.slice(0, this.#ending.exec(text)?.index));
  }

  /** Ends it, and whatever it has left running. */
  end(): Promise<void> {
    return endTagged(this.#tag);
  }

  /** What is printed after the exit is read and dropped, so that a server is not held up. */
  async #read(
    stream: ReadableStream<Uint8Array<ArrayBuffer>>,
    { kept, onOutput }: CommandOptions,
    exit: (code: number) => void,
  ): Promise<void> {
    let [size, recent, code] = [0, "", ""];
    for await (const text of stream.pipeThrough(new TextDecoderStream())) {
      if (code) continue;
      this.#pieces.push(text);
      recent = recent.slice(-LONGEST_ENDING) + text;
      code = this.#ending.exec(recent)?.[1] ?? "";
      if (code) exit(Number(code));
      else onOutput?.();
      // The newest piece does not count, since it may hold no more than the exit code.
      while (size - (this.#pieces[0]?.length ?? 0) > kept) {
        size -= this.#pieces.shift()?.length ?? 0;
        this.isCut = true;
      }
      size += text.length;
    }
  }
}
