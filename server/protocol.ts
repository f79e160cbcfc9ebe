import { NotificationType, RequestType, type ResponseError } from "vscode-jsonrpc/node";
import type { Launch } from "../registry/backends/contract.ts";
import { Refusal } from "../registry/refusal.ts";
import type { Caller } from "../registry/schemas/caller.ts";
import type { Problem } from "../registry/schemas/problems.ts";

/** What clients and the daemon say on the control socket. Releases meet here, so these methods only ever gain fields. */

export interface Release {
  version: string;
  /** Starts that release's daemon. */
  command: string[];
}

export interface Request {
  /** A row of the operations table. */
  operation: string;
  input: unknown;
  /** Stays the same when the call is tried again. */
  id: string;
  /** The caller chose the id, and may repeat the call long after it was answered. */
  keep?: boolean;
}

/** Any result may carry `notices`: what happened while the window that started the work was gone. */
export type Result = Record<string, unknown> & { notices?: string[] };

export interface DaemonStatus {
  pid: number;
  version: string;
  home: string;
  running: number;
  queued: number;
  /** The version that takes over once running turns end. */
  successor?: string;
}

export const hello = new NotificationType<Caller & { release: Release; showsNotices?: boolean }>("hello");
export const call = new RequestType<Request, Result, void>("call");
/** The caller no longer waits for this call. Its turn goes on. */
export const leave = new NotificationType<{ id: string }>("leave");
export const progress = new NotificationType<{ id: string; text: string }>("progress");
/** The daemon is leaving on purpose. A connection that closes without it means a crash. */
export const goodbye = new NotificationType<{ stopped: boolean; successor?: Release }>("goodbye");
/** From a daemon, or its watchdog, to its successor. */
export const inherit = new RequestType<Record<string, Omit<Launch, "home">>, void, void>("inherit");
export const status = new RequestType<object, DaemonStatus, void>("status");
export const stop = new RequestType<{ force: boolean }, void, void>("stop");

/** The error code of a refusal, whose data is a `Problem`. Its message is for the user as it is. */
export const REFUSED = 1;

/** A daemon of an earlier release sends only the message. */
export function refusalIn({ data, message }: ResponseError<Problem>): Refusal {
  return data ? Refusal.from(data) : new Refusal("refused", message);
}
