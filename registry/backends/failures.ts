import { Refusal } from "../refusal.ts";
import { parseJson } from "../text.ts";
import type { TurnEnd } from "./contract.ts";

/** The backend cannot use the model that was asked for, so `fallback_model` may take over. */
export class ModelUnavailable extends Refusal {
  constructor(cause: string) {
    super("no_model", cause);
  }
}

export const CUT_SHORT = "The provider's stream ended before the reply was finished.";
export const TOKEN_LIMIT = "The model reached its limit of tokens before the reply was finished.";
export const NO_REPLY =
  "The model neither said nor did anything. Its reply may have been blocked, or the provider's address may answer " +
  "with something else, such as a login page.";
export const NOT_A_REPLY = "The provider's address answered with no reply of a model, as a login page does.";
export const CANCELLED_ITSELF = "The backend cancelled the turn by itself, as it may when it gets a signal.";

export type Failure = Extract<TurnEnd, { outcome: "failed" }>;

const REFUSED = { cause: "refused" } as const;
const QUOTA = { cause: "quota" } as const;
const MODEL_QUOTA = { cause: "quota", modelOnly: true } as const;

/**
 * What providers' refusals mean. The first row that matches decides. The words come before the status, because an
 * empty account can be a 400 and a 429 can be for ever. A status is matched as `HTTP 429` at the start of the text.
 */
const MEANINGS: [RegExp, Pick<Failure, "cause" | "modelOnly">][] = [
  // The plan does not include the model: Google, then OpenAI in its own words and in Codex's.
  [/\blimit: 0\b|usage_not_included|To use Codex with your ChatGPT plan/i, REFUSED],
  // A spending limit that the user set at Anthropic, which names the day on which it ends.
  [/regain access on/i, QUOTA],
  // No money. Google words a passing quota as OpenAI words an empty account, and only their links differ.
  [/credit balance is too low|spend(ing)?.(cap|limit)|credits are depleted|payment required/i, REFUSED],
  [/insufficient.(quota|balance|credit|funds)|billing details.{0,100}platform\.openai\.com/i, REFUSED],
  [/Quota exceeded\. Check your plan/, REFUSED],
  [/^HTTP 40[1-4]\n|Missing environment variable|model is not supported/, REFUSED],
  [/^HTTP 529\n|overloaded|at capacity|no capacity|high demand/i, MODEL_QUOTA],
  [/capacity on this model|limit: \d+, model: |switch to another model|rate limit reached for \S+ in/i, MODEL_QUOTA],
  [/^HTTP 429\n/, QUOTA],
  // The rest is for backends that give no status.
  [/^HTTP \d+\n/, {}],
  [/\b429\b|quota|usage.?limit|rate.?limit|too many requests|resource.?exhausted/i, QUOTA],
  [/\b40[123]\b|unauthori[sz]ed|api.?key|authenticat/i, REFUSED],
];

const WAIT = /(?:retry|reset|try again) (?:in|after) (?:(\d+)h)?(?:(\d+)m)?(\d+(?:\.\d+)?)s\b/i;
const DATE = /regain access on (\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC/;

/** Providers give a wait such as `34.5s` or `14h24m54s` in their message, or a date. */
function resetTime(words: string): number | undefined {
  const [, day, time] = DATE.exec(words) ?? [];
  if (day) return Date.parse(`${day}T${time}Z`) || undefined;
  const [, hours = 0, minutes = 0, seconds] = WAIT.exec(words) ?? [];
  if (seconds === undefined) return undefined;
  return Date.now() + Math.ceil((Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)) * 1000);
}

/**
 * A failed turn. `error` is the provider's message or, better, the whole body of its response. `resetsAt` is for a time
 * that came apart from it, as in a `retry-after` header.
 */
export function failure(error: string, status?: number, resetsAt?: number): Failure {
  const evidence = status ? `HTTP ${status}\n${error}` : error;
  const [, meaning] = MEANINGS.find(([pattern]) => pattern.test(evidence)) ?? [];
  const end: Failure = { outcome: "failed", error: providerWords(error), ...meaning };
  return end.cause === "quota" ? { ...end, resetsAt: resetsAt ?? resetTime(error) } : end;
}

/** The message in the body of a provider's error response, or else the whole body. */
function providerWords(body: string): string {
  const message = Object(parseJson(body)).error?.message;
  return typeof message === "string" ? message : body;
}
