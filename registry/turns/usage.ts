import type { Usage } from "../schemas/results.ts";
import type { Spent } from "../store/records.ts";

export const NOTHING: Spent = { input: 0, output: 0, usd: 0, unpriced: 0 };

export function add(a: Spent, b: Spent): Spent {
  return {
    input: a.input + b.input,
    output: a.output + b.output,
    usd: a.usd + b.usd,
    unpriced: a.unpriced + b.unpriced,
  };
}

export function toSpent({ input_tokens: input, output_tokens: output, usd }: Usage): Spent {
  return { input, output, usd: usd ?? 0, unpriced: usd === undefined ? input + output : 0 };
}

/** A cost that is unknown is left out, never shown as zero. */
export function toUsage({ input, output, usd, unpriced }: Spent = NOTHING): Usage | undefined {
  if (input + output + usd === 0) return undefined;
  const tokens = { input_tokens: input, output_tokens: output };
  if (usd === 0 && unpriced > 0) return tokens;
  return { ...tokens, usd: Number(usd.toFixed(6)), unpriced_tokens: unpriced || undefined };
}
