import { expect, test } from "bun:test";
import { failure } from "../../registry/backends/failures.ts";

const BILLING = "You exceeded your current quota, please check your plan and billing details. For more information";
const GOOGLE = `${BILLING}, head to: https://ai.google.dev/gemini-api/docs/rate-limits.\n* Quota exceeded for metric: requests`;

test.each([
  [400, "Your credit balance is too low to access the Anthropic API.", "refused"],
  [400, "Your project has exceeded its monthly spending cap.", "refused"],
  [
    400,
    "You have reached your specified API usage limits. You will regain access on 2031-02-01 at 00:00 UTC.",
    "quota",
  ],
  [400, "The field quota is not allowed here.", undefined],
  [401, "That key was revoked", "refused"],
  [404, "No such model", "refused"],
  [429, `${GOOGLE}, limit: 0, model: gemini-3-pro\nPlease retry in 20s.`, "refused"],
  [429, `${GOOGLE}, limit: 250, model: gemini-3-pro\nPlease retry in 20s.`, "model"],
  [429, `${BILLING}, read the docs: https://platform.openai.com/docs/guides/error-codes`, "refused"],
  [429, '{"error":{"type":"usage_not_included","message":"Not on this plan"}}', "refused"],
  [429, "You have exhausted your capacity on this model. Your quota will reset after 14h24m54s.", "model"],
  [429, "Slow down", "quota"],
  [500, "The model fell over", undefined],
  [503, "The model is overloaded. Please try again later.", "model"],
  [529, "Busy", "model"],
  [undefined, "Rate limit exceeded", "quota"],
  [undefined, "Invalid API key", "refused"],
])("%p with %j means %p", (status, words, meaning) => {
  const { cause, modelOnly } = failure(words, status);
  expect(modelOnly ? "model" : cause).toBe(meaning);
});

test("a quota resets when the header says, or else when the message does", () => {
  const wait = "Your quota will reset after 14h24m54s.";
  expect(failure(wait, 429, 5).resetsAt).toBe(5);
  expect((failure(wait, 429).resetsAt - Date.now()) / 1000).toBeCloseTo(14 * 3600 + 24 * 60 + 54, -1);
  expect(failure("You will regain access on 2031-02-01 at 08:30 UTC.", 400).resetsAt).toBe(Date.UTC(2031, 1, 1, 8, 30));
});

test("the error is the message in a response's body", () => {
  expect(failure('{"error":{"message":"Top up"}}', 402).error).toBe("Top up");
});
