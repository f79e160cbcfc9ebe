import { findDoubts } from "../checks/doubts.ts";
import type { AgentCheck } from "../checks/trial.ts";
import { checkBefore } from "../checks/work-trials.ts";
import type { Path } from "../git/byte-paths.ts";
import { messageOf } from "../refusal.ts";
import type { Prompt } from "../schemas/conversation.ts";
import type { Version } from "../schemas/edits.ts";
import type { Check, Doubt } from "../schemas/results.ts";
import { unsealCommand } from "../secrets.ts";
import { oneLine } from "../text.ts";
import { outcomeOf } from "../worktrees/work.ts";
import type { Neighbour } from "./neighbours.ts";
import { failedCheck, mendOrExplain } from "./prompts.ts";
import type { Prepared, Run } from "./run.ts";
import type { Ending } from "./turn.ts";
import { verify } from "./verify.ts";

const CHECK_RETRIES = 3;
const REASON = 600;

/** What follows each of the model's replies in one run: `verify`, and then the doubts about it. */
export class Checking {
  /** The agent's files as the last failed check left them. */
  #failedWith?: Map<Path, Version>;
  /** The reply to the doubts that went back. */
  #reason?: string;

  constructor(
    private readonly run: Run,
    private readonly prepared: Prepared,
    private readonly self: Neighbour,
  ) {}

  /** Gives what goes back to the model, or how the turn fails. Nothing if the work passes. */
  async afterReply(): Promise<Prompt | Ending | undefined> {
    const { run, prepared, self } = this;
    const { spec, doubts } = run.agent.record;
    const { result, retries, doubtsSent } = run.turn.record;
    if (!spec.verify) return doubts && this.#store([]);
    if (doubtsSent) this.#reason ??= oneLine(result.text, REASON);
    const [files, before] = [await this.#files(), result.checks[0]?.before];
    const ran = await verify(run, prepared, self, unsealCommand(spec.verify, run.launch.env));
    const check: Check = { ...ran, tries: retries + 1, before };
    result.checks = [check];
    if (check.exit_code !== 0) return this.#failed(check);
    if (Bun.deepEquals(files, this.#failedWith)) check.unchanged = true;
    const found = await this.#trying("looking for doubts", (given) => findDoubts(given, files)).catch((error) => {
      run.signal.throwIfAborted();
      return [{ kind: "untried", text: `The work could not be read for doubts. ${messageOf(error)}` } as const];
    });
    return this.#doubted(found);
  }

  async #failed(check: Check): Promise<Prompt | Ending> {
    const { run } = this;
    const { retries } = run.turn.record;
    if (retries === 0) check.before = await this.#trying("trying verify without its work", checkBefore);
    if (retries >= CHECK_RETRIES) {
      const earlier = check.before === "failed" ? " It fails without the agent's work too." : "";
      return {
        outcome: "failed",
        error: `verify still fails after ${CHECK_RETRIES} more tries; see checks.${earlier}`,
        problem: { code: "check_failed", ways_out: [{ action: "send" }] },
      };
    }
    this.#failedWith = await this.#files();
    run.update({ retries: retries + 1 });
    return failedCheck(check, run.agent.record.spec.result_schema !== undefined);
  }

  /** Doubts go back once in a turn, but for those that the agent cannot mend or has explained in an earlier turn. */
  #doubted(found: Doubt[]): Prompt | undefined {
    const { run } = this;
    const { doubts: earlier = [], spec } = run.agent.record;
    const reasonFor = ({ kind, files }: Doubt): string | undefined =>
      earlier.find((each) => each.kind === kind && Bun.deepEquals(each.files, files))?.reason;
    const doubts = run.secrets.redactAll(found).map((doubt) => ({ ...doubt, reason: reasonFor(doubt) }));
    const open = doubts.filter(({ kind, reason }) => kind !== "untried" && !reason);
    for (const doubt of open) doubt.reason = this.#reason;
    this.#store(doubts);
    if (open.length === 0 || run.turn.record.doubtsSent) return undefined;
    run.update({ doubtsSent: true });
    return mendOrExplain(open, spec.result_schema !== undefined);
  }

  #store(doubts: Doubt[]): undefined {
    this.run.agent.update({ doubts });
    this.run.turn.record.result.doubts = doubts;
  }

  async #files(): Promise<Map<Path, Version>> {
    return outcomeOf(await this.prepared.workspace.journal.entries());
  }

  /** The time that trials take is not the agent's. Each has a limit of its own. */
  async #trying<T>(activity: string, work: (check: AgentCheck) => Promise<T>): Promise<T> {
    const { agent, launch, signal, clock, transcript } = this.run;
    const { workspace, gate } = this.prepared;
    clock.pause();
    transcript.doing(activity);
    const check = { spec: agent.record.spec, workspace, locks: gate.options.locks, env: launch.env, signal };
    return work(check).finally(() => clock.resume());
  }
}
