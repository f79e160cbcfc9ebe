import type { Launch } from "../backends/contract.ts";
import { isSecretName } from "../secrets.ts";
import type { AgentRecord } from "../store/records.ts";

const FIRST_WAIT_MS = 2000;
const LONGEST_WAIT_MS = 15 * 60_000;

interface Pause {
  until: number;
  error: string;
  /** In a row. */
  refusals: number;
}

/** A usage limit belongs to one login at one provider. An agent on the default model has no provider until it starts. */
function accounts({ spec, model }: AgentRecord, { env }: Launch): string[] {
  const login = Bun.hash(
    JSON.stringify(Object.entries(env).filter(([name]) => isSecretName(name) || name.endsWith("HOME"))),
  );
  return [model, spec.choice.model].map((name) => `${spec.backend} ${login} ${name?.match(/^[^/]*\//)?.[0] ?? ""}`);
}

/** The providers whose quota has run out, and when each may be tried again. */
export class Quotas {
  readonly #pauses = new Map<string, Pause>();

  hit(agent: AgentRecord, launch: Launch, error: string, resetsAt: number | undefined): Pause {
    const keys = accounts(agent, launch).slice(agent.model ? 0 : 1);
    const known = this.#pauses.get(keys[0] ?? "");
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
    for (const key of accounts(agent, launch)) {
      if ((this.#pauses.get(key)?.until ?? 0) <= Date.now()) this.#pauses.delete(key);
    }
  }

  /** The user may have bought more, which only another try can show. */
  lift(agent: AgentRecord, launch: Launch): void {
    const pause = this.pause(agent, launch);
    if (pause) pause.until = Date.now();
  }

  pause(agent: AgentRecord, launch: Launch): Pause | undefined {
    if (this.#pauses.size === 0) return undefined;
    const pause = this.#pauses.get(accounts(agent, launch)[agent.model ? 0 : 1] ?? "");
    return pause && pause.until > Date.now() ? pause : undefined;
  }
}
