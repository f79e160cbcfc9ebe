import { log } from "../log.ts";
import { serially } from "../pace.ts";
import { runShell } from "../processes/shell.ts";
import { messageOf } from "../refusal.ts";
import type { Config } from "../schemas/config.ts";
import type { Env } from "../schemas/home.ts";
import type { Outcome } from "../schemas/results.ts";
import { secretsOf } from "../secrets.ts";
import type { AgentRecord, TurnResult } from "../store/records.ts";
import { oneLine } from "../text.ts";

const COMMAND_MS = 30_000;
/** Past this many commands in line, further failures are only counted, in `finished`. */
const LONGEST_LINE = 20;

interface NotifyEvent {
  event: "question" | "failure" | "finished";
  agent_id?: string;
  outcome?: Outcome;
  text: string;
  outcomes?: Partial<Record<Outcome | "held", number>>;
}

interface NotifierOwner {
  readonly root: string;
  readonly config: Config;
  readonly env: Env;
  readonly attended: boolean;
  readonly busy: unknown[];
  goesOn(): boolean;
}

/** Runs the config's `notify` command for one project, one event at a time. */
export class Notifier {
  /** Commands that run or wait to. */
  pending = 0;
  /** The ends that have not been looked at. After a restart they wait here until the config is known. */
  #ends: NotifyEvent[] = [];
  /** How turns have ended since all work last came to an end. */
  #outcomes?: NotifyEvent["outcomes"];

  constructor(private readonly owner: NotifierOwner) {}

  turnEnded({ name: agent_id }: AgentRecord, { outcome, question, error }: TurnResult): void {
    // Whoever aborts a turn knows of it.
    if (outcome === "aborted") return;
    this.#ends.push({ event: question ? "question" : "failure", agent_id, outcome, text: question ?? error ?? "" });
  }

  /** Called when the scheduler has started all that it can. */
  review(): void {
    const { attended, config } = this.owner;
    if (!attended) return;
    const ends = this.#ends.splice(0);
    if (!config.notify) return;
    for (const end of ends) {
      const { outcome = "failed" } = end;
      this.#outcomes = { ...this.#outcomes, [outcome]: (this.#outcomes?.[outcome] ?? 0) + 1 };
      if (outcome === "blocked" || (outcome !== "completed" && this.pending < LONGEST_LINE))
        this.#run(config.notify, end);
    }
    if (!this.#outcomes || this.owner.goesOn()) return;
    const held = this.owner.busy.length;
    const outcomes = { ...this.#outcomes, ...(held ? { held } : {}) };
    this.#outcomes = undefined;
    const counts = Object.entries(outcomes).map(([outcome, count]) => `${count} ${outcome}`);
    this.#run(config.notify, { event: "finished", text: counts.join(", "), outcomes });
  }

  #run(command: string, event: NotifyEvent): void {
    const { root, env } = this.owner;
    const stdin = `${JSON.stringify({ ...event, project: root })}\n`;
    const run = async (): Promise<void> => {
      const signal = AbortSignal.timeout(COMMAND_MS);
      const { exit_code, output } = await runShell({
        command,
        cwd: root,
        env,
        stdin,
        signal,
        secrets: secretsOf(root),
      });
      if (exit_code) throw new Error(`exit code ${exit_code}: ${oneLine(output, 300)}`);
    };
    this.pending++;
    serially(`notify ${root}`, run)
      .catch((error) => log(`notify: ${messageOf(error)}`))
      .finally(() => this.pending--);
  }
}
