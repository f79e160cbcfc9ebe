import { inBackground } from "../background.ts";
import type { Launch } from "./contract.ts";
import type { Peer } from "./peer.ts";

/** How long a process that hosts no conversation is kept for the next spawn. */
const IDLE_MS = 60_000;

export interface Lease<H> {
  host: H;
  release(): void;
}

interface PoolEntry<H> {
  host: Promise<H>;
  users: number;
  expiry?: Timer;
}

/** Processes that conversations share: one for each launch key, started by its first user and ended some time after its last. */
export class Pool<H extends Peer> {
  readonly #entries = new Map<string, PoolEntry<H>>();

  constructor(private readonly start: (launch: Launch) => Promise<H>) {}

  async lease(launch: Launch): Promise<Lease<H>> {
    const { key } = launch;
    const running = this.#entries.get(key);
    const entry = running ?? this.#add(key, this.start(launch));
    entry.users++;
    clearTimeout(entry.expiry);
    const host = await entry.host;
    if (running && !(await host.liveness.isResponsive())) {
      this.#forget(key, entry);
      return await this.lease(launch);
    }
    let released = false;
    const release = (): void => {
      if (released) return;
      released = true;
      if (--entry.users > 0) return;
      entry.expiry = setTimeout(() => {
        this.#forget(key, entry);
        inBackground(host.end());
      }, IDLE_MS).unref();
    };
    return { host, release };
  }

  /** Borrows the process for one piece of work. */
  async use<T>(launch: Launch, work: (host: H) => Promise<T>): Promise<T> {
    const { host, release } = await this.lease(launch);
    return work(host).finally(release);
  }

  #add(key: string, host: Promise<H>): PoolEntry<H> {
    const entry: PoolEntry<H> = { host, users: 0 };
    this.#entries.set(key, entry);
    const forget = (): void => this.#forget(key, entry);
    host.then(({ exited }) => exited).then(forget, forget);
    return entry;
  }

  #forget(key: string, entry: PoolEntry<H>): void {
    if (this.#entries.get(key) === entry) this.#entries.delete(key);
  }
}
