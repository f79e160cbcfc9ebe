import type { AgentSession } from "@oh-my-pi/pi-coding-agent";
import { extractRetryHint } from "@oh-my-pi/pi-utils";
import { type Failure, failure } from "../../failures.ts";
import { actsOutsideTools, NO_CURSOR } from "./models.ts";

const WORTH_WAITING_MS = 5000;
/** Past this, omp's HTTP client gives up by itself, and omp tries the user's other accounts. */
const LONGEST_SILENT_WAIT_MS = 60_000;
const TRIES = 3;

/** A provider's error response. */
export interface ProviderRefusal {
  status: number;
  failure: Failure;
  /** Whether omp is about to retry in vain, or to sit it out for longer than is worth waiting. */
  lasting: boolean;
}

/**
 * The one place where deleg8 replaces a part of omp: the function through which this session calls its model. omp
 * retries a 429 or a 529 for minutes with no event, and then drops the headers that say when it ends. So each call is
 * given a `fetch` of its own, which tells `answered` of every response. A session without that function is refused.
 */
export function watchRequests(session: AgentSession, answered: (refusal?: ProviderRefusal) => void): void {
  const { streamFn } = session.agent;
  if (typeof streamFn !== "function") throw new Error("deleg8 cannot watch this omp's calls to the model.");
  session.agent.streamFn = async (model, context, options) => {
    // The user's fallback chains can switch model in mid-turn.
    if (actsOutsideTools(model)) throw new Error(`${NO_CURSOR}.`);
    // omp stores a message in the background, so a crash could lose one that the model had already been sent.
    await new Promise(setImmediate);
    await session.settleInFlightMessagePersistence();
    await session.sessionManager.flush();
    let tries = 0;
    const watched = async (input: string | URL | Request, init?: RequestInit): Promise<Response> => {
      const response = await (options?.fetch ?? fetch)(input, init);
      answered(response.ok ? undefined : await judge(response, ++tries));
      return response;
    };
    return await streamFn(model, context, { ...options, fetch: watched });
  };
}

async function judge(response: Response, tries: number): Promise<ProviderRefusal> {
  const { status } = response;
  const body = await response.clone().text();
  const wait = extractRetryHint(response, body);
  const end = failure(body || `${status} ${response.statusText}`, status, wait ? Date.now() + wait : undefined);
  const retried = (status === 429 || status >= 500) && (wait ?? 0) <= LONGEST_SILENT_WAIT_MS;
  const hopeless = end.cause === "refused" || (wait ?? 0) > WORTH_WAITING_MS || tries >= TRIES;
  return { status, failure: end, lasting: retried && end.cause !== undefined && hopeless };
}
