import type { Setting } from "../backends/installed.ts";
import { withExpert } from "../config/experts.ts";
import type { SpawnInput } from "../schemas/inputs.ts";
import { spawnOptions } from "../schemas/options.ts";
import { reviewSchema } from "../schemas/review.ts";
import { splitModel } from "./choice.ts";

/** The options of `spawn` in the config or an expert that hold for reviewers too. The others are for agents that do the work. */
const FOR_REVIEWERS = [
  "backend",
  "model",
  "effort",
  "fallback_model",
  "preamble",
  "denylist",
  "network",
  "exclusive",
  "budget",
  "timeout_ms",
];

/** What a reviewer is spawned with. With no `name`, it has the default model. */
export function reviewerRequest(name: string | undefined, input: SpawnInput, setting: Setting): [SpawnInput, Setting] {
  const kept = Object.entries(setting.config).filter(
    ([key]) => !(key in spawnOptions.shape) || FOR_REVIEWERS.includes(key),
  );
  const fixed = {
    expert: "code-reviewer",
    sandbox: "read-only",
    result_schema: reviewSchema(),
    worktree: false,
  } as const;
  const asked = { ...fixed, ...(name && splitModel(name, setting.config)), ...input };
  return [
    withExpert(asked, setting, (option) => FOR_REVIEWERS.includes(option)),
    { ...setting, config: Object.fromEntries(kept) },
  ];
}
