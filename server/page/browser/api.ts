import { harmless } from "../../cli/words.ts";

export class DaemonAway extends Error {}
/** No answer came, so the call may or may not have been carried out. */
export class NoAnswer extends Error {}

const RETRY_MS = 500;
const TRIES = 3;

export const pause = (ms: number): Promise<void> => new Promise((done) => setTimeout(done, ms));

interface Options {
  signal?: AbortSignal;
  /** A second call with the same id joins the first, and does not do its work again. */
  id?: string;
}

/** Calls one of the daemon's operations, through the command that serves the page. */
export async function call<Result>(operation: string, input: object, { signal, id }: Options = {}): Promise<Result> {
  const body = JSON.stringify({ operation, input, id });
  const [status, text] = await fetch(`call${location.search}`, { method: "POST", body, signal })
    .then(async (response) => [response.status, await response.text()] as const)
    .catch(() =>
      Promise.reject(new NoAnswer("deleg8 ui does not answer. If it has ended, run it and open the new link.")),
    );
  if (status === 503) throw new DaemonAway("The daemon is not running.");
  if (status !== 200) throw new Error(harmless(text));
  // All of the agents' text enters here, so this is where its control characters are made visible.
  return JSON.parse(text, (_, value) => (typeof value === "string" ? harmless(value) : value));
}

/** For a call that changes something. If its answer is lost, it asks again under the same id. */
export async function change<Result>(operation: string, input: object, id: string): Promise<Result> {
  for (let tries = 1; ; tries++) {
    try {
      return await call(operation, input, { id });
    } catch (error) {
      if (!(error instanceof NoAnswer) || tries === TRIES) throw error;
      await pause(RETRY_MS);
    }
  }
}
