import type { AgentRecord, Amendment } from "../store/records.ts";

/** A record as `send` leaves it. The model is told its rules and its check again if they have changed. */
export function amended(record: AgentRecord, change: Amendment): Pick<AgentRecord, "spec" | "briefed"> {
  const { spec } = record;
  const { verify = spec.verify, choice = spec.choice, budget = spec.budget, ...replaced } = change;
  const rules = { ...spec.rules, ...replaced };
  return {
    spec: { ...spec, verify: verify || undefined, choice, budget, rules },
    briefed: record.briefed && verify === spec.verify && Bun.deepEquals(rules, spec.rules),
  };
}
