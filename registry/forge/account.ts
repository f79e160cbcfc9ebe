import { request } from "@octokit/request";
import { serially } from "../pace.ts";
import { messageOf, Refusal } from "../refusal.ts";
import { duration, oneLine } from "../text.ts";

const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];
const LONGEST_ANSWER_MS = MINUTE;
/** A call waits this long for a rate limit, and is refused if it would have to wait longer. */
const LONGEST_WAIT_MS = MINUTE;
/** GitHub allows 80 requests that create content in a minute and 500 in an hour, and asks for a second between them. */
const WRITES_PER_HOUR = 500;
/** Polling gets 900 of GitHub's 5,000 requests an hour, and may save up 60, which leaves it under a fifth. */
const MS_PER_READ = 4 * SECOND;
const MOST_SAVED_MS = 60 * MS_PER_READ;
const MOST_CACHED = 2000;

export type Fetch = (url: string, init: RequestInit) => Promise<Response>;
export type Parameters = Record<string, unknown>;
type Headers = Record<string, string | number | undefined>;

/** The time until which an answer asks for no more requests, or 0. */
function limitedUntil(status: number, headers: Headers, message: string): number {
  if (headers["retry-after"] && status >= 400) return Date.now() + (Number(headers["retry-after"]) * SECOND || MINUTE);
  if (headers["x-ratelimit-remaining"] === "0") return Number(headers["x-ratelimit-reset"]) * SECOND || 0;
  return status === 429 || /rate limit/i.test(message) ? Date.now() + MINUTE : 0;
}

/** One login at one forge. Rate limits are counted for each login, so all projects share this object. */
export class Account {
  readonly #cache = new Map<string, { etag: string; data: unknown }>();
  #writes: number[] = [];
  #pausedUntil = 0;
  /** The time by which the requests made so far will have been earned. */
  #earnedAt = 0;

  constructor(
    private readonly baseUrl: string,
    private readonly authorization: string,
    /** The newest caller's, with its proxy and certificates. */
    public fetch: Fetch,
  ) {}

  get mayPoll(): boolean {
    return Math.max(this.#earnedAt, this.#pausedUntil) <= Date.now();
  }

  /** A conditional request: if nothing has changed, GitHub does not count it. */
  async read(path: string, parameters: Parameters): Promise<unknown> {
    const key = JSON.stringify([path, parameters]);
    const known = this.#cache.get(key);
    const answer = await this.#send(`GET ${path}`, { ...parameters, headers: { "if-none-match": known?.etag } });
    const { etag, data } = answer.status === 304 && known ? known : { ...answer, etag: answer.headers.etag };
    // A map keeps its keys in the order in which they were set, so the first is the one longest unused.
    this.#cache.delete(key);
    if (etag) this.#cache.set(key, { etag, data });
    if (this.#cache.size > MOST_CACHED) this.#cache.delete(this.#cache.keys().next().value as string);
    return data;
  }

  /** At least the last `most` characters of a text of any size. */
  async readEnd(path: string, parameters: Parameters, most: number): Promise<string> {
    const { data } = await this.#send(`GET ${path}`, parameters, { parseSuccessResponseBody: false });
    let end = "";
    for await (const text of (data as ReadableStream).pipeThrough(new TextDecoderStream()))
      end = end.slice(-most) + text;
    return end;
  }

  write(route: string, parameters: Parameters): Promise<unknown> {
    return serially(`write to ${this.baseUrl}`, async () => {
      this.#writes = this.#writes.slice(-WRITES_PER_HOUR);
      const hourEnds = this.#writes.length < WRITES_PER_HOUR ? 0 : (this.#writes[0] ?? 0) + HOUR;
      await this.#waitUntil(Math.max((this.#writes.at(-1) ?? 0) + SECOND, hourEnds));
      return (await this.#send(route, parameters).finally(() => this.#writes.push(Date.now()))).data;
    });
  }

  async #waitUntil(time: number): Promise<void> {
    const ms = time - Date.now();
    if (ms > LONGEST_WAIT_MS)
      throw new Refusal("past_limit", `The forge's rate limit is used up. Try again in ${duration(ms)}.`, "pr", "wait");
    if (ms > 0) await Bun.sleep(ms);
  }

  async #send(
    route: string,
    parameters: Parameters,
    options = {},
    isRetry = false,
  ): Promise<{ status: number; headers: { etag?: string }; data: unknown }> {
    await this.#waitUntil(this.#pausedUntil);
    const { baseUrl, authorization, fetch } = this;
    const { response, message = "" } = await request(route, {
      ...parameters,
      baseUrl,
      headers: { ...Object(parameters.headers), authorization },
      request: { ...options, fetch, signal: AbortSignal.timeout(LONGEST_ANSWER_MS) },
    }).then(
      (response) => ({ response, message: "" }),
      (error) => ({ response: error.response, message: messageOf(error) }),
    );
    const { status = 0, headers = {} } = response ?? {};
    if (status !== 304) this.#earnedAt = Math.max(this.#earnedAt, Date.now() - MOST_SAVED_MS) + MS_PER_READ;
    const until = limitedUntil(status, headers, message);
    this.#pausedUntil = Math.max(this.#pausedUntil, until);
    if (status > 0 && status < 400) return response;
    // A request that met a rate limit was not carried out, so it is safe to repeat.
    if (until && [403, 429].includes(status) && !isRetry) return this.#send(route, parameters, options, true);
    const advice = [401, 403, 404].includes(status)
      ? " Check that your login may use the repository's pull requests."
      : "";
    const answer = status ? `answered ${status}` : "did not answer";
    throw new Refusal("forge_failed", `${new URL(baseUrl).host} ${answer}: ${oneLine(message, 400)}.${advice}`);
  }
}
