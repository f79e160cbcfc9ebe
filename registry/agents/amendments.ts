import type { AgentRecord, Amendment, Spec } from "../store/records.ts";

const NO_CONVERSATION = {
  briefed: false,
  hasReplied: false,
  session: undefined,
  savedConversation: undefined,
  model: undefined,
};

export function amendedSpec(spec: Spec, change: Amendment): Spec {
  const {
    backend = spec.backend,
    choice = spec.choice,
    fallback = spec.fallback,
    verify = spec.verify,
    budget = spec.budget,
    ...replaced
  } = change;
  return {
    ...spec,
    ...(backend !== spec.backend && { backend, moved: true, from: undefined }),
    choice,
    fallback: fallback?.length ? fallback : undefined,
    verify: verify || undefined,
    budget,
    rules: { ...spec.rules, ...replaced },
  };
}

/**
 * A record as a change leaves it. The model is told its rules and its check again if they have changed. On another
 * backend the agent has no conversation yet.
 */
export function amended(record: AgentRecord, change: Amendment = {}): AgentRecord {
  const [before, spec] = [record.spec, amendedSpec(record.spec, change)];
  if (spec.backend !== before.backend) return { ...record, ...NO_CONVERSATION, spec };
  return {
    ...record,
    spec,
    model: Bun.deepEquals(spec.choice, before.choice) ? record.model : (spec.choice.model ?? record.model),
    briefed: record.briefed && spec.verify === before.verify && Bun.deepEquals(spec.rules, before.rules),
  };
}
