import type { AgentRecord, Amendment } from "../store/records.ts";

/** A record as `send` leaves it. The model is told its rules and its check again if they have changed. */
export function amended(record: AgentRecord, change: Amendment): Pick<AgentRecord, "spec" | "briefed"> {
  const { spec } = record;
  const { verify = spec.verify, choice = spec.choice, budget = spec.budget } = change;
  const { own = spec.rules.own, sandbox = spec.rules.sandbox } = change;
  const { denylist = spec.rules.denylist, network = spec.rules.network } = change;
  const rules = { ...spec.rules, own, sandbox, denylist, network };
  return {
    spec: { ...spec, verify: verify || undefined, choice, budget, rules },
    briefed: record.briefed && verify === spec.verify && Bun.deepEquals(rules, spec.rules),
  };
}
