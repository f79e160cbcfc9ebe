import { Refusal } from "../refusal.ts";
import { parseJson } from "../text.ts";
import type { TurnEnd } from "./contract.ts";

/** The backend cannot use the model that was asked for, so `fallback_model` may take over. */
export class ModelUnavailable extends Refusal {}

export const CUT_SHORT = "The provider's stream ended before the reply was finished.";

const QUOTA = /\b429\b|quota|usage.?limit|rate.?limit|too many requests|resource.?exhausted/i;
const REFUSED =
  /\b40[123]\b|unauthori[sz]ed|api.?key|authenticat|insufficient.(balance|credit|funds)|payment required/i;

/** A failed turn. The HTTP status decides the cause; without one, the provider's words do. */
export function failure(error: string, status?: number, resetsAt?: number): TurnEnd {
  const evidence = status === undefined ? error : String(status);
  if (QUOTA.test(evidence)) return { outcome: "failed", error, cause: "quota", resetsAt };
  return { outcome: "failed", error, cause: REFUSED.test(evidence) || status === 404 ? "refused" : undefined };
}

/** The message in the body of a provider's error response, or else the whole body. */
export function providerWords(body: string): string {
  const message = Object(parseJson(body)).error?.message;
  return typeof message === "string" ? message : body;
}
