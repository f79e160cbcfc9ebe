import type { Opening } from "../contract.ts";
import type { Peer } from "../peer.ts";
import { type ModelUsage, SessionCost, SessionUsage, type Tokens } from "./protocol.ts";

const FIGURES = ["input_tokens", "output_tokens", "cached_tokens", "usd"] as const;
type Totals = Record<(typeof FIGURES)[number], number>;
const NOTHING: Totals = { input_tokens: 0, output_tokens: 0, cached_tokens: 0, usd: 0 };

function totalsOf(usage: ModelUsage): Totals {
  const totals = { ...NOTHING };
  for (const model of Object.values(usage)) {
    totals.input_tokens += model.inputTokens + model.cacheCreationInputTokens;
    totals.output_tokens += model.outputTokens;
    totals.cached_tokens += model.cacheReadInputTokens;
    totals.usd += model.costUSD;
  }
  return totals;
}

/** Turns Claude Code's running totals for a conversation into what was used since the last report. */
export class Meter {
  #counted: Totals = { ...NOTHING };
  /** Resolves once all usage so far has been reported. */
  reported: Promise<void> = Promise.resolve();

  constructor(
    private readonly peer: Peer,
    private readonly emit: Opening["emit"],
  ) {}

  /** A stored conversation brings its totals so far. */
  async skipHistory(): Promise<void> {
    const { session } = await this.peer.ask("get_usage", { skip_behaviors: true }, SessionUsage.parse);
    this.#counted = totalsOf(session.model_usage);
  }

  /**
   * A budget must hold during a turn, but the exact cost comes at its end. `get_usage` has it sooner, but asks claude.ai
   * for a subscriber's limits each time. So this counts the least that the rounded cost can stand for.
   */
  replied(tokens: Tokens): void {
    const least = this.peer
      .ask("get_session_cost", {}, (answer) => {
        const [, dollars, decimals = ""] = /\$(\d+\.(\d+))/.exec(SessionCost.parse(answer).text) ?? [];
        return Number(dollars ?? 0) - 10 ** -decimals.length / 2;
      })
      .catch(() => 0);
    this.#advanceTo(async ({ input_tokens, output_tokens, cached_tokens }) => ({
      input_tokens: input_tokens + (tokens.input_tokens ?? 0) + (tokens.cache_creation_input_tokens ?? 0),
      output_tokens: output_tokens + (tokens.output_tokens ?? 0),
      cached_tokens: cached_tokens + (tokens.cache_read_input_tokens ?? 0),
      usd: await least,
    }));
  }

  settle(usage: ModelUsage): void {
    this.#advanceTo(async () => totalsOf(usage));
  }

  #advanceTo(totalsFrom: (counted: Totals) => Promise<Totals>): void {
    this.reported = this.reported.then(async () => {
      const totals = await totalsFrom(this.#counted);
      const used = { ...NOTHING };
      for (const figure of FIGURES) {
        used[figure] = Math.max(totals[figure] - this.#counted[figure], 0);
        this.#counted[figure] += used[figure];
      }
      if (Object.values(used).some(Boolean)) this.emit({ type: "usage", ...used });
    });
  }
}
