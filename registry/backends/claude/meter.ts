import type { Opening } from "../contract.ts";
import type { Peer } from "../peer.ts";
import { SessionCost, SessionUsage, type Tokens } from "./protocol.ts";

/** Turns Claude Code's running total of a conversation's cost into what was used since the last report. */
export class Meter {
  #usd = 0;
  /** Resolves once all that was heard so far has been reported. */
  reported: Promise<void> = Promise.resolve();

  constructor(
    private readonly peer: Peer,
    private readonly emit: Opening["emit"],
  ) {}

  /** A stored conversation brings its cost so far. */
  async skipHistory(): Promise<void> {
    const { session } = await this.peer.request("get_usage", { skip_behaviors: true }, SessionUsage.parse);
    this.#usd = session.total_cost_usd;
  }

  /**
   * A budget must hold during a turn, but the exact total comes at its end. `get_usage` has it sooner, at the price of a
   * request to claude.ai each time. So this counts the least that the rounded figure can stand for.
   */
  replied(tokens: Tokens): void {
    const least = this.peer.request("get_session_cost", {}, (answer) => {
      const [, dollars, decimals = ""] = /\$(\d+\.(\d+))/.exec(SessionCost.parse(answer).text) ?? [];
      return Number(dollars ?? 0) - 10 ** -decimals.length / 2;
    });
    this.#report(
      tokens,
      least.catch(() => 0),
    );
  }

  settle(total: number): void {
    this.#report(undefined, total);
  }

  #report(tokens: Tokens | undefined, total: number | Promise<number>): void {
    this.reported = this.reported.then(async () => {
      const usd = Math.max((await total) - this.#usd, 0);
      this.#usd += usd;
      if (!tokens && !usd) return;
      this.emit({
        type: "usage",
        input_tokens: (tokens?.input_tokens ?? 0) + (tokens?.cache_creation_input_tokens ?? 0),
        output_tokens: tokens?.output_tokens ?? 0,
        cached_tokens: tokens?.cache_read_input_tokens ?? 0,
        usd,
      });
    });
  }
}
