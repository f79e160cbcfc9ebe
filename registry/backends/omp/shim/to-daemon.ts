import { once } from "node:events";
import { connect } from "node:net";
import { unlessAborted } from "../../../waiting.ts";
import type { BackendEvent } from "../../contract.ts";
import type { Answers, ShimMethods, ShimQuestion } from "../protocol.ts";

const socket = connect(process.env.DELEG8_GATE ?? "").setEncoding("utf8");
const pending = new Map<number, PromiseWithResolvers<never>>();
let lastId = 0;
/** The newest event, which waits for the end of this round of the event loop so that a reply's pieces go as one. */
let unsent: { conversation: number; event: BackendEvent } | undefined;

function write(message: object): void {
  socket.write(`${JSON.stringify(message)}\n`);
}

function flush(): void {
  if (unsent) write({ method: "event", params: unsent });
  unsent = undefined;
}

function send(message: object): void {
  flush();
  write(message);
}

export function report(conversation: number, event: BackendEvent): void {
  if (unsent?.conversation === conversation) {
    if (event.type === "alive") return;
    if (event.type === "text" && unsent.event.type === "text") {
      unsent.event.text += event.text;
      return;
    }
  }
  if (unsent) flush();
  else setImmediate(flush);
  unsent = { conversation, event };
}

export function ask<Asked extends ShimQuestion>(
  { method, ...params }: Asked,
  signal?: AbortSignal,
): Promise<Answers[Asked["method"]]> {
  const answer = Promise.withResolvers<never>();
  pending.set(++lastId, answer);
  send({ id: lastId, method, params });
  return signal ? unlessAborted(answer.promise, signal) : answer.promise;
}

/** Resolves once it is connected. Requests wait for `methods`. */
export async function serve(methods: Promise<ShimMethods>): Promise<void> {
  const receive = (line: string): void => {
    const { id, method, params, result, error } = JSON.parse(line);
    if (method) {
      methods
        .then((all): unknown => all[method as keyof ShimMethods](params))
        .then(
          (result) => send({ id, result }),
          (error) => send({ id, error: { message: String(error?.message ?? error) } }),
        );
    } else if (error) pending.get(id)?.reject(new Error(error.message));
    else pending.get(id)?.resolve(result as never);
    if (!method) pending.delete(id);
  };
  let rest = "";
  socket.on("data", (text: string) => {
    const lines = text.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    lines.forEach(receive);
  });
  // With no daemon, no call can be judged, so no agent may go on.
  socket.on("error", console.error).on("close", () => process.kill(process.pid, "SIGTERM"));
  if (socket.connecting) await once(socket, "connect");
}
