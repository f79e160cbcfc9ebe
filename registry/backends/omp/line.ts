import { singleFile } from "../../pace.ts";
import { Refusal } from "../../refusal.ts";
import type { Home } from "../../schemas/home.ts";
import { agentTools } from "../agent-tools.ts";
import { type Channel, openChannel } from "../channel.ts";
import type { BackendEvent } from "../contract.ts";
import { Message, type Report } from "./messages.ts";
import type { Order, Orders, Questions, Welcome } from "./protocol.ts";

/** The conversation that has claimed a seat. */
export interface Occupant extends Questions {
  emit(event: BackendEvent): void;
  lost(reason: string): void;
}

export type Input<Name extends keyof Orders> = Parameters<Orders[Name]>[0];
export type Output<Name extends keyof Orders> = Awaited<ReturnType<Orders[Name]>>;

const NO_GATE = "deleg8's gate did not load in omp, so nothing was run. See `deleg8 daemon logs`.";

/** The daemon's end of the talk with one process's shim. */
export class Line {
  readonly occupants = new Map<string, Occupant>();
  /** Why the process is gone, once it is. */
  gone?: string;
  readonly #channel: Channel;
  readonly #welcome: Welcome;
  readonly #seats = new Set<string>();
  readonly #replies = new Map<number, PromiseWithResolvers<unknown>>();
  readonly #orders: Order[] = [];
  #wake?: () => void;
  #lastId = 0;

  constructor(home: Home, welcome: Omit<Welcome, "tools">) {
    this.#welcome = { ...welcome, tools: agentTools };
    this.#channel = openChannel(home, (message, signal) => this.#answer(Message.parse(message), signal));
  }

  get address(): string {
    return this.#channel.address;
  }

  /** Starts the process, and keeps the line open for as long as that lives. */
  async serve<Process extends { exited: Promise<string> }>(start: () => Promise<Process>): Promise<Process> {
    try {
      const process = await start();
      void process.exited.then((reason) => this.#close(reason));
      return process;
    } catch (error) {
      this.#channel.close();
      throw error;
    }
  }

  /** Takes a seat that omp says it has made: the named one, or the only one. The shim must have reported it too. */
  take(seat: string | undefined = [...this.#seats][0]): string {
    if (seat === undefined || !this.#seats.delete(seat)) throw new Refusal(NO_GATE);
    return seat;
  }

  order<Name extends keyof Orders>(seat: string, name: Name, input: Input<Name>): Promise<Output<Name>> {
    if (this.gone) return Promise.reject(new Refusal(this.gone));
    const reply = Promise.withResolvers<unknown>();
    this.#replies.set(++this.#lastId, reply);
    this.#orders.push({ id: this.#lastId, seat, name, input });
    this.#wake?.();
    return reply.promise as Promise<Output<Name>>;
  }

  async #answer(message: Message, signal: AbortSignal): Promise<unknown> {
    switch (message.type) {
      case "hello":
        return this.#welcome;
      case "next":
        if (this.#orders.length === 0) await new Promise<void>((resolve) => (this.#wake = resolve));
        return this.#orders.splice(0);
      case "reports":
        for (const report of message.reports) {
          this.#receive(report);
          await singleFile();
        }
        return null;
      case "question": {
        const occupant = this.occupants.get(message.seat);
        if (!occupant) throw new Error("This conversation is closed.");
        return occupant[message.name](message.input as never, signal);
      }
    }
  }

  #receive(report: Report): void {
    if (report.type === "seated") this.#seats.add(report.seat);
    else if (report.type === "event") this.occupants.get(report.seat)?.emit(report.event);
    else {
      const reply = this.#replies.get(report.id);
      this.#replies.delete(report.id);
      if (report.error === undefined) reply?.resolve(report.result);
      else reply?.reject(new Refusal(report.error));
    }
  }

  #close(reason: string): void {
    this.gone = reason;
    this.#channel.close();
    for (const occupant of this.occupants.values()) occupant.lost(reason);
    for (const { reject } of this.#replies.values()) reject(new Refusal(reason));
    this.#replies.clear();
  }
}
