import type { Config } from "../schemas/config.ts";
import type { Budget } from "../schemas/options.ts";
import { defaults } from "./defaults.ts";

type Test = (shipped: Config, user: Config) => boolean;

const FREEDOM = ["read-only", "workspace-write", "full-access"];
const always: Test = () => true;
const exceeds = (shipped: Budget | undefined, user: Budget | undefined): boolean =>
  (["usd", "tokens"] as const).some((unit) => (shipped?.[unit] ?? Infinity) > (user?.[unit] ?? Infinity));

/** When a key is safe in a config that came with a repository. A key that is not listed never is. */
const SAFE: { [Key in keyof Config]: Test } = {
  default_backend: always,
  default_model: always,
  backend: always,
  model: always,
  effort: always,
  fallback_model: always,
  background: always,
  preamble: always,
  expert: always,
  denylist: always,
  exclusive: always,
  idle_ttl: always,
  dead_ttl: always,
  stall_ms: always,
  release_ms: always,
  block_bare_task: always,
  worktree_copy: always,
  hidden: always,
  network: ({ network }, user) => network === "off" || (user.network === "open" && network !== "open"),
  own: (_, user) => !user.own,
  worktree: (shipped, user) => shipped.worktree || !user.worktree,
  sandbox: (shipped, user) =>
    FREEDOM.indexOf(shipped.sandbox ?? "") <= FREEDOM.indexOf(user.sandbox ?? defaults.sandbox),
  budget: (shipped, user) => !exceeds(shipped.budget, user.budget),
  daily_budget: (shipped, user) => !exceeds(shipped.daily_budget, user.daily_budget),
  max_running: (shipped, user) => (shipped.max_running ?? 0) <= (user.max_running ?? defaults.max_running),
  timeout_ms: (shipped, user) => (shipped.timeout_ms ?? 0) <= (user.timeout_ms ?? Infinity),
  silence_ms: (shipped, user) => (shipped.silence_ms ?? 0) <= (user.silence_ms ?? defaults.silence_ms),
};

/** The keys of a project's config that name a program, reach outside the project, or loosen the user's limits. */
export function keysNeedingTrust(shipped: Config, user: Config): string[] {
  return (Object.keys(shipped) as (keyof Config)[]).filter((key) => !SAFE[key]?.(shipped, user));
}
