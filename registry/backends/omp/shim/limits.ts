import { AsyncLocalStorage } from "node:async_hooks";
import type { AgentSession } from "@oh-my-pi/pi-coding-agent";
import { extractRetryHint } from "@oh-my-pi/pi-utils";
import { providerWords } from "../../failures.ts";
import { patch } from "./patch.ts";

/** A provider's 429. */
export interface Limit {
  words: string;
  resetsAt?: number;
  /** Whether omp is about to sit it out for longer than is worth waiting. */
  lasting: boolean;
}

const WORTH_WAITING_MS = 5000;
/** Past this, omp's HTTP client gives up by itself, and omp tries the user's other accounts. */
const LONGEST_SILENT_WAIT_MS = 60_000;
const TRIES = 3;

const observer = new AsyncLocalStorage<(response: Response) => Promise<void>>();

/** omp retries a 429 for minutes with no event and then drops its headers, so the shim looks at the responses. */
export function watchResponses(): void {
  const { fetch } = globalThis;
  globalThis.fetch = Object.assign(async (...request: Parameters<typeof fetch>) => {
    const response = await fetch(...request);
    await observer.getStore()?.(response);
    return response;
  }, fetch);
}

/** Calls `seen` for each answer to the session's model calls: with the limit, or with nothing if it was not one. */
export function watchLimits(session: AgentSession, seen: (limit?: Limit) => void): void {
  patch(session.agent, "streamFn", (streamFn) => (...input) => {
    let tries = 0;
    const observe = async (response: Response): Promise<void> => {
      if (response.status !== 429) return seen();
      const body = await response.clone().text();
      const wait = extractRetryHint(response, body);
      const long = wait !== undefined && wait > WORTH_WAITING_MS && wait <= LONGEST_SILENT_WAIT_MS;
      const resetsAt = wait === undefined ? undefined : Date.now() + wait;
      seen({ words: `429 ${providerWords(body)}`, resetsAt, lasting: long || ++tries >= TRIES });
    };
    return observer.run(observe, () => streamFn(...input));
  });
}
