import type { Fleet } from "../../agents/fleet.ts";
import { type AgentCheck, NEEDS_MORE, trial } from "../../checks/trial.ts";
import { messageOf, problemOf, Refusal } from "../../refusal.ts";
import type { Env } from "../../schemas/home.ts";
import type { Check } from "../../schemas/results.ts";
import type { AgentRecord } from "../../store/records.ts";
import type { Draft } from "../../worktrees/draft.ts";
import { readListing } from "../../worktrees/listing.ts";
import type { TrialFiles } from "../../worktrees/scratch.ts";
import type { Worktree } from "../../worktrees/worktree.ts";

/** A check, with one of the agents that have it. Agents whose checks have the same `id` share a trial. */
export interface MergeCheck {
  id: string;
  owner: AgentRecord;
  env: Env;
}

/** The check fails without the work as well, so no author is to blame. */
export class TargetFails extends Refusal {}

/** Nothing if the agent has no check, or forbids trials. */
export function checkOf(owner: AgentRecord, env: Env): MergeCheck[] {
  const { verify, trials, place, rules, copy } = owner.spec;
  if (!verify || trials === false) return [];
  return [
    {
      id: JSON.stringify([verify, place.cwd, { ...rules, own: undefined }, copy, Bun.hash.crc32(JSON.stringify(env))]),
      owner,
      env,
    },
  ];
}

/** Runs checks on one draft, and finds out whose fault a failure is. Each method gives the failure, if there is one. */
export class DraftChecks {
  constructor(
    private readonly fleet: Fleet,
    private readonly draft: Draft,
    private readonly signal: AbortSignal,
    private readonly branch: string | undefined,
  ) {}

  get where(): string {
    return this.branch ? "on the branch's files" : "together with your newer files";
  }

  #agentCheck({ owner: { spec }, env }: MergeCheck): AgentCheck {
    const { fleet, signal } = this;
    // The files are those of several agents, and all that a trial writes is thrown away.
    const rules = { ...spec.rules, own: undefined };
    return { spec: { ...spec, rules }, workspace: fleet.workspace(spec.place, env), locks: fleet.locks, env, signal };
  }

  async #run(
    check: MergeCheck,
    filesFor: (worktree?: Worktree) => Promise<TrialFiles | undefined>,
  ): Promise<Check | undefined> {
    const agentCheck = this.#agentCheck(check);
    const files = await filesFor(agentCheck.workspace.worktree);
    const result = files && (await trial(files, agentCheck));
    return result?.exit_code ? result : undefined;
  }

  /** Whether any trial of the combined files was needed. */
  hasRun = false;

  combined(check: MergeCheck): Promise<Check | undefined> {
    return this.#run(check, async (worktree) => {
      const files = await this.draft.combined(worktree);
      this.hasRun ||= files !== undefined;
      return files;
    });
  }

  alone(check: MergeCheck): Promise<Check | undefined> {
    return this.#run(check, (worktree) => this.draft.alone(worktree));
  }

  /** On the files of the check's owner: as they are, or as they were without any work. */
  #owners(check: MergeCheck, withWork: boolean): Promise<Check | undefined> {
    return this.#run(check, async (worktree) => {
      if (!worktree) return {};
      const { base, edits } = await worktree.record();
      const listing = await readListing(worktree.checkout.kept, base.listing);
      const source = { base, listing, edits: edits.filter(({ pieces }) => withWork || pieces.length === 0) };
      return { source, withUndelivered: withWork };
    });
  }

  #describe({ command, exit_code }: Check): string {
    return `${this.where}, \`${command}\` fails with exit code ${exit_code}`;
  }

  /** `whose` is the agent that has the check, if that is not the one whose work is refused. */
  refusal(failure: Check, whose?: string): Refusal {
    const { branch } = this;
    const why = whose
      ? ` That is the check of ${whose}, whose work has landed, and it passes without this work.`
      : branch && " A branch has no uncommitted or ignored file: commit what the work needs.";
    const cause = `Nothing was merged: ${this.#describe(failure)}.${why ?? ""} The last output:\n${failure.output}`;
    return new Refusal("check_failed", cause, failure.command, branch ? "send" : "sync");
  }

  /**
   * For a draft with one agent's work, which has failed that agent's check twice. Rejects, unless a trial cannot judge
   * this work: then it gives the reason. `passedBefore` is whether the target is known to pass without the work.
   */
  async blame(check: MergeCheck, failure: Check, passedBefore: boolean): Promise<string> {
    if (await this.#owners(check, true))
      return `${this.#describe(failure)}, but it also fails in a fresh copy of the agent's own files. ${NEEDS_MORE}`;
    // A check that failed before the agent began is one that needs its work, and says nothing of the target.
    const own = !passedBefore && check.owner.spec.place.worktree && (await this.alone(check));
    if (!own || (await this.#owners(check, false))) throw this.refusal(failure);
    const cause = `Nothing was merged: \`${own.command}\` fails with exit code ${own.exit_code} on ${this.branch ? "the branch" : "your files"} even without this work. Mend that, and merge again. The last output:\n${own.output}`;
    throw new TargetFails("check_failed", cause, own.command);
  }
}

/** Why a trial could not be made, if that is what the error means. A partial clone, or Git LFS, may lack some files. */
export function unwritable(error: unknown): string {
  if (problemOf(error).code !== "git_failed") throw error;
  return `the files for a trial could not be written. ${messageOf(error)}`;
}
