import { z } from "zod";
import { inBackground } from "../background.ts";
import { log } from "../log.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { problem } from "../schemas/results.ts";
import { Alarm, Announcer, orUndo, unlessAborted } from "../waiting.ts";
import { type Link, openLink } from "./link.ts";
import { type Answer, answers, type Requests } from "./protocol.ts";

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 30_000;

/** The pod is gone for good, with all that was on it. */
export class HostGone extends Error {}

/** How a host is reached. */
export interface Route {
  /** Gives a shell there. Rejects with `HostGone`, or with why there is none now. */
  command(env: Env): string[] | Promise<string[]>;
  /** Adds the way out to the reason why the command failed. */
  explain?(why: string): string;
}

export interface HostOwner {
  /** Names this daemon's folder on every other machine. */
  readonly id: string;
  /** A host has come or gone. */
  changed(): void;
  hasAgent(key: string): boolean;
}

/** A machine that ssh reaches, or one pod. It connects when it is needed, and again after a cut. */
export class Host {
  /** The keys of the agents whose turns run there now, each with what takes its updates. */
  readonly running = new Map<string, (update: unknown) => void>();
  /** Why the last try to connect failed. */
  problem?: string;
  gone = false;
  retryAt = 0;
  /** The last caller's, for ssh or kubectl. */
  env: Env = {};
  /** How long its connection and its pod last once they are not used. */
  stay: Requests["hello"] = { idleMs: 0, keepMs: 0 };
  /** Announced when it has come or gone. */
  readonly changes = new Announcer();
  #link?: Link;
  #connecting?: Promise<Link>;
  #failures = 0;
  #requests = 0;
  readonly #idle = new Alarm(() => this.running.size + this.#requests === 0 && this.close());

  constructor(
    readonly name: string,
    private readonly route: Route,
    private readonly owner: HostOwner,
  ) {}

  get connected(): boolean {
    return this.#link !== undefined;
  }

  get connecting(): boolean {
    return this.#connecting !== undefined;
  }

  /** Tries once, unless it is connected. */
  async connect(): Promise<Link> {
    if (this.#link) return this.#link;
    this.#connecting ??= this.#open()
      .catch((error) => {
        const why = messageOf(error);
        this.gone = error instanceof HostGone;
        this.problem = `${this.name} cannot be reached: ${this.route.explain?.(why) ?? why}`;
        this.retryAt = Date.now() + Math.min(FIRST_RETRY_MS * 2 ** this.#failures++, LONGEST_RETRY_MS);
        throw this.#failure(this.problem);
      })
      .finally(() => {
        this.#connecting = undefined;
        this.#changed();
      });
    return this.#connecting;
  }

  close(): void {
    this.#link?.close();
    this.#link = undefined;
  }

  /** Rejects if the host cannot be reached now. */
  async ask<Method extends keyof Requests>(method: Method, request: Requests[Method]): Promise<Answer<Method>> {
    return this.#send(await this.connect(), method, request);
  }

  /** Does `task` again after each cut, until it ends, is refused, or `signal` fires. */
  async retryAfterCuts<T>(task: () => Promise<T>, signal: AbortSignal): Promise<T> {
    for (;;) {
      signal.throwIfAborted();
      const link = await unlessAborted(this.connect(), signal).catch(() => undefined);
      if (link) {
        try {
          return await unlessAborted(task(), signal);
        } catch (error) {
          if (link === this.#link) throw error;
        }
      }
      if (this.gone) throw new HostGone(`${this.name} is gone`);
      const due = AbortSignal.timeout(Math.max(this.retryAt - Date.now(), 0));
      await this.changes.until(() => this.connected, AbortSignal.any([signal, due]));
    }
  }

  async #send<Method extends keyof Requests>(link: Link, method: Method, request: object): Promise<Answer<Method>> {
    this.#requests++;
    const answer = await Promise.try(() => link.rpc.sendRequest(method, request))
      .catch(async (error) => {
        const { data: refusal } = problem.safeParse(error.data);
        if (refusal) throw Refusal.from({ ...refusal, cause: `On ${this.name}: ${refusal.cause}` });
        link.close();
        throw this.#failure(`The connection to ${this.name} was lost: ${await link.closed}`);
      })
      .finally(() => {
        this.#requests--;
        this.#idle.set(Date.now() + Math.max(this.stay.idleMs, FIRST_RETRY_MS));
      });
    const { data, error } = (answers[method as keyof typeof answers] ?? z.unknown()).safeParse(answer);
    if (error) throw this.#failure(`${this.name} gave an answer that cannot be used: ${z.prettifyError(error)}`);
    return data as Answer<Method>;
  }

  async #open(): Promise<Link> {
    const link = await openLink(await this.route.command(this.env), this.env, this.owner.id);
    link.rpc.onNotification("update", ({ key, ...update }) => this.running.get(key)?.(update));
    inBackground(
      link.closed.then((why) => {
        if (this.#link !== link) return;
        log(`${this.name}: ${why}`);
        this.#link = undefined;
        this.retryAt = Date.now() + FIRST_RETRY_MS;
        this.#changed();
      }),
    );
    await orUndo(this.#greet(link), link.close);
    this.#link = link;
    this.#failures = 0;
    this.problem = undefined;
    return link;
  }

  /** Clears up after the agents that were removed here while the host was away. */
  async #greet(link: Link): Promise<void> {
    for (const address of await this.#send(link, "hello", this.stay))
      if (!this.owner.hasAgent(address.key)) await this.#send(link, "remove", address);
  }

  #failure(cause: string): Refusal {
    return new Refusal("machine_failed", cause, this.name);
  }

  #changed(): void {
    this.changes.announce();
    this.owner.changed();
  }
}
