import { ask } from "../../ask.ts";
import type { Message, Report } from "../messages.ts";
import type { Order, Orders, Questions, Welcome } from "../protocol.ts";

const address = process.env.DELEG8_GATE ?? "";

function send<Answer>(message: Message, signal?: AbortSignal): Promise<Answer> {
  return ask(address, message, signal);
}

export function hello(): Promise<Welcome> {
  return send({ type: "hello" });
}

let outbox: Report[] = [];
let delivered: Promise<unknown> = Promise.resolve();

/** Reports go in order, one request at a time. Those that gather meanwhile go together, a reply's pieces as one. */
export function report(next: Report): Promise<unknown> {
  const last = outbox.at(-1);
  if (last?.type === "event" && next.type === "event" && last.seat === next.seat) {
    if (last.event.type === "text" && next.event.type === "text") {
      last.event.text += next.event.text;
      return delivered;
    }
    if (next.event.type === "alive") return delivered;
  }
  if (outbox.push(next) === 1) delivered = delivered.then(deliver).catch(daemonGone);
  return delivered;
}

function deliver(): Promise<unknown> {
  const reports = outbox;
  outbox = [];
  return send({ type: "reports", reports });
}

export async function question<Name extends keyof Questions>(
  seat: string,
  name: Name,
  input: Parameters<Questions[Name]>[0],
  signal?: AbortSignal,
): Promise<Awaited<ReturnType<Questions[Name]>>> {
  // The daemon hears of a tool call before it is asked about it.
  await delivered;
  return send<never>({ type: "question", seat, name, input } as Message, signal);
}

export async function followOrders(seats: Map<string, Orders>): Promise<void> {
  for (;;) {
    for (const { id, seat, name, input } of await send<Order[]>({ type: "next" }).catch(daemonGone)) {
      Promise.try(async () => {
        const orders = seats.get(seat);
        if (!orders) throw new Error("omp has closed the conversation.");
        return orders[name](input as never);
      }).then(
        (result) => report({ type: "reply", id, result }),
        (error) => report({ type: "reply", id, error: String(error?.message ?? error) }),
      );
    }
  }
}

/** With no daemon, nobody hears the agents and none may act. */
function daemonGone(error: unknown): never {
  console.error(`deleg8's daemon did not answer: ${error}`);
  process.kill(process.pid, "SIGTERM");
  return new Promise(() => {}) as never;
}
