import type { Usage } from "../schemas/results.ts";
import type { Spent } from "../store/records.ts";

export const NOTHING: Spent = { input: 0, output: 0, cached: 0, usd: 0, estimated: 0, unpriced: 0 };

export function add(a: Spent, b: Spent): Spent {
  return {
    input: a.input + b.input,
    output: a.output + b.output,
    cached: a.cached + b.cached,
    usd: a.usd + b.usd,
    estimated: a.estimated + b.estimated,
    unpriced: a.unpriced + b.unpriced,
  };
}

export function toSpent(usage: Usage): Spent {
  const { input_tokens: input, output_tokens: output, cached_tokens: cached = 0, usd = 0 } = usage;
  const unpriced = usage.usd === undefined ? input + output + cached : 0;
  return { input, output, cached, usd, estimated: usage.estimated ? usd : 0, unpriced };
}

/** A cost that is unknown is left out, never shown as zero. */
export function toUsage({ input, output, cached, usd, estimated, unpriced }: Spent = NOTHING): Usage | undefined {
  if (input + output + cached + usd === 0) return undefined;
  const tokens = { input_tokens: input, output_tokens: output, cached_tokens: cached || undefined };
  if (usd === 0 && unpriced > 0) return tokens;
  return {
    ...tokens,
    usd: Number(usd.toFixed(6)),
    estimated: estimated > 0 || undefined,
    unpriced_tokens: unpriced || undefined,
  };
}
