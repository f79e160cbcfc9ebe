import type { Launch } from "../backends/contract.ts";
import { isSecretName } from "../secret-values.ts";
import type { AgentRecord } from "../store/records.ts";

const FIRST_WAIT_MS = 2000;
const LONGEST_WAIT_MS = 15 * 60_000;

/** The turns of a batch share one environment, which is hashed once. */
const logins = new WeakMap<object, number | bigint>();

interface Pause {
  until: number;
  error: string;
  /** In a row. */
  refusals: number;
}

/** What the provider said when its quota ran out. */
export interface QuotaRefusal {
  error: string;
  resetsAt?: number;
  modelOnly?: boolean;
}

/**
 * What a usage limit applies to: one login's use of one provider, or of one model. The first key is for the model in
 * use, and the second for the one asked for, which is all that is known of an agent that has not started.
 */
function keysOf({ spec, model }: AgentRecord, { env }: Launch, modelOnly: boolean): [string, string] {
  const login = logins.getOrInsertComputed(env, () =>
    Bun.hash(JSON.stringify(Object.entries(env).filter(([name]) => isSecretName(name) || name.endsWith("HOME")))),
  );
  const key = (name = ""): string =>
    `${spec.backend} ${login} ${modelOnly ? `model ${name}` : (name.match(/^[^/]*\//)?.[0] ?? "")}`;
  return [key(model ?? spec.choice.model), key(spec.choice.model)];
}

/** Turns with the same key are under the same usage limits. */
export function quotaKey(agent: AgentRecord, launch: Launch): string {
  return keysOf(agent, launch, true)[0];
}

/** The providers and models whose quota has run out, and when each may be tried again. */
export class Quotas {
  readonly #pauses = new Map<string, Pause>();

  hit(agent: AgentRecord, launch: Launch, { error, resetsAt, modelOnly = false }: QuotaRefusal): Pause {
    const keys = keysOf(agent, launch, modelOnly);
    const known = this.#pauses.get(keys[0]);
    // Turns that were running together hit the same limit, which counts once.
    const refusals = (known?.refusals ?? 0) + (known && known.until > Date.now() ? 0 : 1);
    const backOff = Date.now() + Math.min(FIRST_WAIT_MS * 2 ** (refusals - 1), LONGEST_WAIT_MS);
    const pause = { until: resetsAt && resetsAt > Date.now() ? resetsAt : backOff, error, refusals };
    for (const key of keys) this.#pauses.set(key, pause);
    return pause;
  }

  /** The provider answered, so the next limit starts the back-off afresh. */
  passed(agent: AgentRecord, launch: Launch): void {
    if (this.#pauses.size === 0 || this.pause(agent, launch)) return;
    for (const key of [...keysOf(agent, launch, false), ...keysOf(agent, launch, true)]) {
      if ((this.#pauses.get(key)?.until ?? 0) <= Date.now()) this.#pauses.delete(key);
    }
  }

  /** The user may have bought more, which only another try can show. */
  lift(agent: AgentRecord, launch: Launch): void {
    for (const pause of this.#inForce(agent, launch)) pause.until = Date.now();
  }

  pause(agent: AgentRecord, launch: Launch): Pause | undefined {
    return this.#inForce(agent, launch).sort((a, b) => b.until - a.until)[0];
  }

  #inForce(agent: AgentRecord, launch: Launch): Pause[] {
    if (this.#pauses.size === 0) return [];
    return [false, true]
      .flatMap((modelOnly) => this.#pauses.get(keysOf(agent, launch, modelOnly)[0]) ?? [])
      .filter(({ until }) => until > Date.now());
  }
}
