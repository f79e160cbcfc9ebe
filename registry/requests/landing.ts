import type { Call } from "../agents/call.ts";
import { userOf } from "../agents/pull-requests.ts";
import { Refusal, rephrased } from "../refusal.ts";
import type { SpawnInput } from "../schemas/inputs.ts";
import type { MergeOptions } from "../schemas/options.ts";
import type { DraftSpec } from "../store/records.ts";
import { inText } from "./items.ts";

/** What would keep any work from landing is better found now than at night. */
async function requireTarget(
  { fleet, caller: { env } }: Call,
  { place }: DraftSpec,
  { branch: given, pr }: MergeOptions,
): Promise<void> {
  const branch = given ? inText(given, place.key) : pr ? place.key : undefined;
  await fleet.workspace(place, env).draft(branch);
  if (!branch || !pr) return;
  const { prepare } = await import("../forge/publish.ts");
  await prepare({ user: userOf(fleet, env), store: fleet.store, key: place.key, branch });
}

/** Gives a spec its `merge`, and the worktree for that. The config's gives way to `worktree: false`. */
export async function addMerge(
  call: Call,
  spec: DraftSpec,
  input: SpawnInput,
  merge: SpawnInput["merge"],
): Promise<void> {
  if (!merge || spec.rules.sandbox === "read-only" || (!input.merge && input.worktree === false)) return;
  if (input.worktree === false)
    throw new Refusal("invalid_input", "merge: it needs a worktree. Leave worktree out.", "merge");
  const options = merge === true ? {} : merge;
  spec.merge = { ...options, message: options.message && call.fleet.secrets.redact(options.message) };
  spec.place = { ...spec.place, worktree: true };
  await requireTarget(call, spec, options).catch((error) => {
    throw rephrased(error, (why) => `merge: ${why}`);
  });
}
