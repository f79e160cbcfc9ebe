import { defaults } from "../config/defaults.ts";
import type { Config } from "../schemas/config.ts";
import type { AgentRecord } from "../store/records.ts";
import type { Store } from "../store/store.ts";

/** When an agent with no run lets its process go. In a batch it goes at once while others wait, or each item would keep one. */
export function releaseTime(
  { store, root, config }: { store: Store; root: string; config: Config },
  { spec, state, outcome, since }: AgentRecord,
): number {
  // One that is `running` with no run is in the pipeline, where it may wait for long.
  const isDone = state === "running" || (state === "idle" && outcome && outcome !== "blocked");
  if (isDone && spec.batch && store.batches.hasAny(root, spec.batch, "queued")) return since;
  return since + (config.release_ms ?? defaults.release_ms);
}
