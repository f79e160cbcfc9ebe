import { spawn } from "node:child_process";
import type { MessageConnection } from "vscode-jsonrpc/node";
import { tagged } from "../processes/tags.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { redactError } from "../secrets.ts";
import { oneLine } from "../text.ts";
import { PING_MS, SILENCE_MS } from "./protocol.ts";
import { archive, startScript } from "./send-release.ts";

const KEPT_ERRORS = 2000;
/** Sending a release over a slow line takes this long at most. */
const START_MS = 300_000;

/** One connection to the relay on another machine. */
export interface Link {
  rpc: MessageConnection;
  /** Resolves with the reason. Pending requests have been rejected by then. */
  closed: Promise<string>;
  close(): void;
}

/** `command` must give a shell on the other machine, with its stdio. */
export async function openLink([program = "", ...args]: string[], env: Env, owner: string): Promise<Link> {
  const [script, jsonrpc] = await Promise.all([startScript(owner), import("vscode-jsonrpc/node")]);
  const child = spawn(program, args, { cwd: "/", env: { ...env, ...tagged() } });
  const { stdin, stdout, stderr } = child;
  let errors = "";
  stderr.on("data", (piece) => {
    errors = (errors + piece).slice(-KEPT_ERRORS);
  });
  stdin.on("error", () => {});
  const ending = Promise.withResolvers<string>();
  const end = (why: string): void => {
    ending.resolve(oneLine(redactError(why), 600));
    child.kill();
  };
  child.on("error", (error) => end(`${messageOf(error)}. Install ${program} on this machine.`));
  child.on("close", () => end(errors || "The connection was closed."));

  const ready = Promise.withResolvers<void>();
  let printed = "";
  // A login script may print anything before this.
  const greet = async (piece: Buffer): Promise<void> => {
    printed = (printed + piece).slice(-KEPT_ERRORS);
    if (printed.endsWith("deleg8: lacking\n")) stdin.write(`${(await archive()).length}\n`);
    else if (printed.endsWith("deleg8: unpacking\n")) stdin.write(await archive());
    else if (printed.endsWith("deleg8: ready\n")) ready.resolve();
  };
  const onData = (piece: Buffer): void => {
    greet(piece).catch((error) => end(messageOf(error)));
  };
  stdout.on("data", onData);
  stdin.write(script);
  {
    using _ = setTimeout(end, START_MS, `It did not answer within ${START_MS / 1000} s.`);
    await Promise.race([
      ready.promise,
      ending.promise.then((why) => Promise.reject(new Refusal("machine_failed", why))),
    ]);
  }
  stdout.off("data", onData);

  const reader = new jsonrpc.StreamMessageReader(stdout);
  reader.partialMessageTimeout = 0;
  const rpc = jsonrpc.createMessageConnection(reader, new jsonrpc.StreamMessageWriter(stdin));
  rpc.listen();
  // Pings are counted, and not the clock, so that time in which this machine slept is not held against the other.
  let unanswered = 0;
  stdout.on("data", () => {
    unanswered = 0;
  });
  const pinging = setInterval(() => {
    if (++unanswered * PING_MS > SILENCE_MS) end(`It has not answered for ${SILENCE_MS / 1000} s.`);
    else Promise.try(() => rpc.sendRequest("ping", {})).catch(() => {});
  }, PING_MS);
  const closed = ending.promise.finally(() => {
    clearInterval(pinging);
    rpc.dispose();
  });
  return { rpc, closed, close: () => end("The connection was closed.") };
}
