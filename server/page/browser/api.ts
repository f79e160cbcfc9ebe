import { Refusal } from "../../../registry/refusal.ts";
import type { Expected, Plan } from "../../../registry/schemas/plans.ts";
import type { HasDryRun, InputOf, OperationName, ResultOf } from "../../catalog.ts";
import { escapeControls } from "../../cli/words.ts";

export const isDaemonAway = (error: unknown): boolean => error instanceof Refusal && error.code === "no_daemon";

/** No answer came, so the call may or may not have been carried out. */
export class NoAnswer extends Error {}

const RETRY_MS = 500;
const TRIES = 3;

export const pause = (ms: number): Promise<void> => new Promise((done) => setTimeout(done, ms));

interface Options {
  signal?: AbortSignal;
  /** A second call with the same id joins the first, and does not do its work again. */
  id?: string;
  expect?: Expected;
}

/** Calls one of the daemon's operations, through the command that serves the page. */
async function request<Result>(
  operation: string,
  input: object,
  { signal, id, expect }: Options = {},
): Promise<Result> {
  const body = JSON.stringify({ operation, input: { ...input, expect }, id });
  const [status, text] = await fetch(`call${location.search}`, { method: "POST", body, signal })
    .then(async (response) => [response.status, await response.text()] as const)
    .catch(() =>
      Promise.reject(new NoAnswer("deleg8 ui does not answer. If it has ended, run it and open the new link.")),
    );
  if (status === 503) throw new Refusal("no_daemon", "The daemon is not running.");
  if (status !== 200 && status !== 400) throw new Error(escapeControls(text));
  // All of the agents' text enters here, so this is where its control characters are made visible.
  const answer = JSON.parse(text, (_, value) => (typeof value === "string" ? escapeControls(value) : value));
  if (status === 400) throw Refusal.from(answer);
  return answer;
}

export const call: <Name extends OperationName>(
  name: Name,
  input: InputOf<Name>,
  options?: Options,
) => Promise<ResultOf<Name>> = request;

export function dryRun<Name extends HasDryRun>(name: Name, input: InputOf<Name>, expect: Expected): Promise<Plan> {
  return request(name, { ...input, dry_run: true }, { expect });
}

/** For a call that changes something. If its answer is lost, it asks again under the same id. */
export async function change<Name extends OperationName>(
  name: Name,
  input: InputOf<Name>,
  expect?: Expected,
  id: string = crypto.randomUUID(),
): Promise<ResultOf<Name>> {
  for (let tries = 1; ; tries++) {
    try {
      return await call(name, input, { id, expect });
    } catch (error) {
      if (!(error instanceof NoAnswer) || tries === TRIES) throw error;
      await pause(RETRY_MS);
    }
  }
}
