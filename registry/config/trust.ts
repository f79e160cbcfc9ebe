import { readText, writeWhole } from "../files.ts";
import { isTracked } from "../git/tracked.ts";
import { serially } from "../pace.ts";
import { Refusal } from "../refusal.ts";
import type { Config } from "../schemas/config.ts";
import { type Env, type Home, inState } from "../schemas/home.ts";
import type { SpawnInput } from "../schemas/inputs.ts";
import type { Budget } from "../schemas/options.ts";
import { parseJson } from "../text.ts";
import { defaults } from "./defaults.ts";

/** What a config or an expert that came with a repository may do, and the record of those that the user has accepted. */

type Settings = Config & Partial<SpawnInput>;
type Test = (shipped: Settings, user: Config) => boolean;

/** A project's config or expert. */
export interface SettingsFile {
  file: string;
  /** As `readSettings` gives it, so the same in a checkout with other line ends. */
  text: string;
  /** Its settings that run something, reach outside the project or loosen a limit. */
  risky: Record<string, unknown>;
}

const FREEDOM = ["read-only", "workspace-write", "full-access"];
const always: Test = () => true;
const exceeds = (shipped: Budget | undefined, user: Budget | undefined): boolean =>
  (["usd", "tokens"] as const).some((unit) => (shipped?.[unit] ?? Infinity) > (user?.[unit] ?? Infinity));

/** When a key needs no trust. A key that is not listed always needs it. */
const SAFE: { [Key in keyof Settings]: Test } = {
  default_backend: always,
  default_model: always,
  backend: always,
  model: always,
  effort: always,
  background: always,
  preamble: always,
  initial_prompt: always,
  result_schema: always,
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

export function riskyIn(shipped: Settings, user: Config): SettingsFile["risky"] {
  return Object.fromEntries(Object.entries(shipped).filter(([key]) => !SAFE[key as keyof Settings]?.(shipped, user)));
}

/** It lies in the state folder, which agents can neither read nor write. */
const recordFile = (home: Home): string => inState(home, "trusted.json");

/** By path, the digest of the content that was last accepted. */
export function accepted(home: Home): Record<string, string> {
  return Object(parseJson(readText(recordFile(home))));
}

export function digestOf({ file, text }: SettingsFile): string {
  return Bun.SHA256.hash(`${file}\0${text.trimEnd()}`, "hex");
}

export function accept(home: Home, settings: SettingsFile): Promise<void> {
  const record = (): string => JSON.stringify({ ...accepted(home), [settings.file]: digestOf(settings) });
  return serially(recordFile(home), () => writeWhole(recordFile(home), record()));
}

/** A pull request is pushed with the user's login, so no repository's file may ask for one. */
export function pullRequestRefusal({ file, risky }: SettingsFile): Refusal | undefined {
  if (![risky, Object(risky.expert)].some(({ merge }) => Object(merge).pr)) return undefined;
  const cause = `${file} is tracked by git, so it may not open pull requests, even if you trust it.`;
  return new Refusal("untrusted", `${cause} Take pr out of its merge, and give that to spawn.`, file);
}

/** Refuses a file that came with the repository and is risky, unless the user has accepted this very content. */
export async function requireTrust(settings: SettingsFile, home: Home, env: Env): Promise<"allowed" | "untracked"> {
  const { file, risky } = settings;
  const keys = Object.keys(risky).join(", ");
  if (!keys) return "allowed";
  const [never, earlier] = [pullRequestRefusal(settings), accepted(home)[file]];
  if (!never && earlier === digestOf(settings)) return "allowed";
  if (!(await isTracked(file, env))) return "untracked";
  const why = earlier ? "has changed since it was trusted" : "came with the repository";
  const cause = `${file} is tracked by git and ${why}, so it may not run anything or loosen a limit, as ${keys} would.`;
  throw (
    never ??
    new Refusal("untrusted", `${cause} Only the user can accept it, with \`deleg8 trust\` in a terminal.`, file)
  );
}
