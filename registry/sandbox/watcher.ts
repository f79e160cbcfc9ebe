import { randomBytes, randomInt } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { MessageChannel, type MessagePort, Worker } from "node:worker_threads";
import type { AppendBurst } from "../changes/append-burst.ts";
import { log } from "../log.ts";
import { bunCommand } from "../processes/bun.ts";
import { adoptOrphans } from "../processes/orphans.ts";
import { messageOf } from "../refusal.ts";
import type { Home } from "../schemas/home.ts";
import type { Attempt, ReachLimits } from "./attempts.ts";
import { filterProgram } from "./filter.ts";
import { type HeldCall, respond } from "./held-call.ts";
import { ERRNO, must, O_CLOEXEC, socketFor, struct, syscall } from "./linux.ts";
import type { ReceiverOrder, ReceiverReport, Wiring } from "./receiver.ts";
import { WriteEnds } from "./write-ends.ts";

export interface Judge {
  /** Gives `PROCEED`, or the error for the call. */
  judge(call: HeldCall | Attempt): Promise<number>;
  /** No process of the watch is left. */
  idle(): void;
  /** The watcher has died, and the watch's processes can no longer write. */
  lost(why: string): void;
}

const PR_SET_CHILD_SUBREAPER = 36;
const WNOHANG = 1;
const FILTERS = { writes: filterProgram(false).toBase64(), reads: filterProgram(true).toBase64() };

/** One for the daemon, since a user may have only so many inotify instances. */
export const writeEnds: WriteEnds = new WriteEnds();

// Most distributions let a process read only its descendants' memory, so a command's orphans must stay the daemon's.
must("prctl", PR_SET_CHILD_SUBREAPER, 1);
adoptOrphans((pid) => syscall("wait4", pid, 0, WNOHANG, 0));

/** The thread that receives held calls, which runs while there is a watch. */
class Receiver {
  static #running: Receiver | undefined;
  readonly #judges = new Map<number, Judge>();
  readonly #bell = must("eventfd2", 0, O_CLOEXEC);
  readonly #orders: MessagePort;

  static get running(): Receiver {
    Receiver.#running ??= new Receiver();
    return Receiver.#running;
  }

  private constructor() {
    const { port1, port2: orders } = new MessageChannel();
    this.#orders = port1;
    const workerData: Wiring = { orders, bell: this.#bell, inotify: writeEnds.inotify };
    const worker = new Worker(join(import.meta.dir, "receiver.ts"), { workerData, transferList: [orders], env: {} });
    worker.on("message", (report: ReceiverReport) => this.#hear(report));
    worker.on("error", (error) => {
      log(`the watcher died: ${messageOf(error)}`);
      this.#retire();
      for (const judge of this.#judges.values()) judge.lost(messageOf(error));
    });
  }

  open(watch: number, judge: Judge): void {
    this.#judges.set(watch, judge);
    this.tell({ order: "open", watch });
    this.#ring();
  }

  close(watch: number): void {
    if (!this.#judges.delete(watch)) return;
    this.tell({ order: "close", watch });
    if (this.#judges.size === 0) {
      this.tell({ order: "quit" });
      this.#retire();
    }
    this.#ring();
  }

  /** The thread reads its orders before it handles the next call. */
  tell(order: ReceiverOrder): void {
    this.#orders.postMessage(order);
  }

  #ring(): void {
    syscall("write", this.#bell, struct(1), 8);
  }

  #retire(): void {
    if (Receiver.#running === this) Receiver.#running = undefined;
  }

  #hear(message: ReceiverReport): void {
    if (message.report === "file events") writeEnds.readEvents();
    else if (message.report === "idle") this.#judges.get(message.watch)?.idle();
    else {
      const answer = (errno: number): void => respond(message.listener, message.id, errno);
      this.#judges
        .get(message.watch)
        ?.judge(message.call)
        .then(answer, (error) => {
          log(`judging ${JSON.stringify(message.call)}: ${messageOf(error)}`);
          answer(ERRNO.EACCES);
        });
    }
  }
}

/** Watches the processes of one agent: each system call of theirs that would change a file waits for the judge. */
export class Watch {
  /** Where launchers hand in their listeners. It must be within their reach. */
  readonly socket: string;
  readonly #receiver = Receiver.running;
  readonly #id: number;
  /** Its processes carry this as a resource limit. See `TAG_LIMIT`. */
  readonly #limitTag = randomInt(2 ** 32, 2 ** 47);

  constructor(home: Home, judge: Judge) {
    this.socket = join(home.sockets, `w${randomBytes(4).toString("hex")}`);
    const { socket, address } = socketFor(this.socket);
    must("bind", socket, address, address.length);
    this.#id = socket;
    this.#receiver.open(socket, judge);
  }

  /** Put before a program's argv, this runs it and all that it starts under the watch. */
  launcher(held: "writes" | "reads"): string[] {
    return bunCommand(join(import.meta.dir, "launcher.ts"), this.socket, String(this.#limitTag), FILTERS[held]);
  }

  /** From now on, a call that goes past these waits for the judge too. */
  limit(limits: Omit<ReachLimits, "limitTag">): void {
    this.#receiver.tell({ order: "limit", watch: this.#id, limits: { ...limits, limitTag: this.#limitTag } });
  }

  /** Calls inside this folder go ahead unjudged from now on: those of one `thread`, or all. */
  free(folder: string, thread?: number): void {
    this.#receiver.tell({ order: "free", watch: this.#id, folder: `${thread ?? ""}${folder}` });
  }

  /** Appends to this file go ahead unjudged until the burst is stopped. */
  passAppends(path: string, burst: AppendBurst): void {
    this.#receiver.tell({ order: "pass appends", watch: this.#id, path, burst });
  }

  forgetFreeFolders(): void {
    this.#receiver.tell({ order: "forget", watch: this.#id });
  }

  /** The calls of any process that is left fail from now on. */
  close(): void {
    rmSync(this.socket, { force: true });
    this.#receiver.close(this.#id);
  }
}
