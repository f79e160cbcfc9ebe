import { join } from "node:path";
import { realPath } from "../paths.ts";
import { endTagged } from "../processes/tags.ts";
import { messageOf, Refusal } from "../refusal.ts";
import { enforcementFor } from "../sandbox/probe.ts";
import { asideFolder } from "../schemas/home.ts";
import type { Allowed, Rules } from "../schemas/rules.ts";
import { AgentHome } from "./agent-home.ts";
import { mountsFor } from "./allow.ts";
import { readCommand } from "./commands.ts";
import { ComparedWrites } from "./compared-writes.ts";
import type { Action, BackendNeeds, Gate, Verdict } from "./contract.ts";
import {
  type GateOptions,
  type GateState,
  judge,
  learnProjectSecrets,
  type Recording,
  startCommand,
  wrapperFor,
} from "./judge.ts";
import { type Judgement, OpenCalls, type TurnHooks } from "./open-calls.ts";
import { Reach } from "./reach.ts";
import { MAY_ASK } from "./rules.ts";
import { Scope } from "./scope.ts";
import { noteLastCommit } from "./secret-files.ts";
import { TurnLocks } from "./turn-locks.ts";

const NO_TURN = "No turn is running, so nothing may run.";
/** A command that is refused a whole tree would otherwise fill the result. */
const MOST_REPORTS = 20;

/** One agent's gate. It lasts as long as the agent's processes, which may write between turns too. */
export class AgentGate implements Gate, GateState {
  scope: Scope;
  readonly reach: Reach;
  readonly options: GateOptions;
  #recording: Promise<Recording> | undefined;
  #turn: { calls: OpenCalls; locks: TurnLocks } | undefined;
  /** What the model has yet to be told of its commands' writes. */
  readonly #untold = new Map<string, Refusal>();
  /** What `allow` had opened when the backend was confined. Its sandbox cannot change afterwards. */
  #confinedWith: string[] | undefined;
  /** Settles once a failure has ended its commands. The next turn waits for that, or its own would be ended too. */
  #failing: Promise<void> | undefined;
  #ended: Promise<void> = Promise.resolve();
  readonly #started: Promise<void>;

  constructor(options: GateOptions) {
    const [cwd, root, projectRoot] = [realPath(options.cwd), realPath(options.root), realPath(options.projectRoot)];
    this.options = { ...options, cwd, root, projectRoot };
    this.scope = new Scope(this.options, options.journal.tree, new AgentHome(this.options, options.journal.agent));
    this.reach = new Reach(this, options.journal, options.tag, options.confinement);
    // Begun now, so that it is done while the backend starts. The first call waits for it.
    this.#started = noteLastCommit(projectRoot, options.env);
    learnProjectSecrets(this.options).catch(() => {});
  }

  /** False if these rules, or what the next turn is allowed, need a new gate, and with it new processes. */
  adopt(rules: Rules, allowed?: Allowed): boolean {
    const present = this.scope.workplace.rules;
    const isSame = Bun.deepEquals(rules, present);
    if (this.#confinedWith && !(isSame && Bun.deepEquals(this.#confinedWith, mountsFor(allowed)))) return false;
    if (rules.sandbox !== present.sandbox || (rules.network === "off") !== (present.network === "off")) return false;
    const { tree, home, needs } = this.scope;
    if (!isSame) this.scope = Object.assign(new Scope({ ...this.options, rules }, tree, home), { needs });
    this.scope.allow(allowed);
    return true;
  }

  /** `turn` is its number among the agent's turns. `allowed` holds until it ends. */
  async startTurn(turn: number, hooks: TurnHooks, allowed?: Allowed): Promise<void> {
    const { agent, locks, journal } = this.options;
    this.scope.allow(allowed);
    await Promise.all([journal.startTurn(turn), this.#failing, this.#started]);
    const calls = new OpenCalls(hooks, () => this.#takeUntold());
    const { exclusive } = this.scope.workplace.rules;
    this.#turn = { calls, locks: new TurnLocks({ ...hooks, agent, locks, exclusive, ended: calls.ended }) };
    for (const violation of this.#untold.values().take(MOST_REPORTS)) hooks.violation(violation);
  }

  endTurn(): Promise<void> {
    const turn = this.#turn;
    if (!turn || turn.calls.ended.aborted) return this.#ended;
    this.#ended = (async (): Promise<void> => {
      await turn.calls.end();
      turn.locks.releaseAll();
      await this.#tidy();
    })().finally(() => {
      this.#turn = undefined;
      this.scope.allow(undefined);
      this.#untold.clear();
    });
    return this.#ended;
  }

  /** Finds what a command changed that a crash cut, where no watcher saw it. */
  async recover(turn: number): Promise<void> {
    const { journal } = this.options;
    await journal.startTurn(turn);
    await new ComparedWrites(this, journal, undefined).recover();
  }

  /** Call when the agent's processes have ended. */
  async close(): Promise<void> {
    (await this.#recording?.catch(() => {}))?.recorder.close();
    await this.reach.close();
  }

  admit(action: Action, signal?: AbortSignal): Promise<Verdict> {
    return this.#judge(signal, (call) => judge(this, action, call));
  }

  /** For the orchestrator's own `verify` command, to which the denylist does not apply. */
  async admitCheck(command: string, signal?: AbortSignal): Promise<Verdict> {
    await this.#tidy();
    this.reach.startCommand(command);
    return this.#judge(signal, (call) => startCommand(this, readCommand(command), call, true));
  }

  refuse(reason: string): string {
    this.#turn?.calls.hooks.violation(new Refusal("denied_tool", reason));
    return `${reason} ${MAY_ASK}`;
  }

  allowsWeb(): boolean {
    return this.scope.workplace.rules.network !== "off";
  }

  hasFullAccess(): boolean {
    return this.scope.workplace.rules.sandbox === "full-access";
  }

  letRead(folder: string): void {
    const { needs } = this.scope;
    this.scope.needs = { ...needs, readOnly: [...needs.readOnly, realPath(folder)] };
    this.scope.clearCache();
  }

  async confine(needs: BackendNeeds): Promise<string[]> {
    await this.scope.home.ready;
    this.scope.home.showPrograms(needs.programs ?? []);
    this.scope.needs = needs;
    this.scope.allow(this.scope.allowed);
    this.#confinedWith = mountsFor(this.scope.allowed);
    return wrapperFor(this);
  }

  report(violation: Refusal): void {
    if (this.#untold.has(violation.message)) return;
    if (this.#untold.set(violation.message, violation).size <= MOST_REPORTS)
      this.#turn?.calls.hooks.violation(violation);
  }

  fail(error: string): void {
    this.#turn?.calls.hooks.cut(error);
    this.#recording = undefined;
    this.#failing = endTagged(this.options.tag);
  }

  async acquire(pattern: string): Promise<string> {
    return this.#locks.acquire(pattern);
  }

  release(pattern: string): string {
    return this.#locks.release(pattern);
  }

  recording(): Promise<Recording> {
    const { rules, home, env, journal } = this.options;
    this.#recording ??= enforcementFor(rules, home, env).then(async ({ sandbox, watcher }) => {
      this.scope.home.useSandbox(sandbox);
      if (!watcher) return { sandbox, watcher, recorder: new ComparedWrites(this, journal, sandbox) };
      // The watcher's code calls into Linux as it loads.
      const { WatchedWrites } = await import("./watched-writes.ts");
      return { sandbox, watcher, recorder: new WatchedWrites(this, journal, sandbox !== undefined) };
    });
    return this.#recording;
  }

  get #locks(): TurnLocks {
    if (!this.#turn || this.#turn.calls.ended.aborted) throw new Refusal("cancelled", NO_TURN);
    return this.#turn.locks;
  }

  async #judge(signal: AbortSignal | undefined, judgement: Judgement): Promise<Verdict> {
    const calls = this.#turn?.calls;
    if (!calls || calls.ended.aborted) return { allowed: false, reason: NO_TURN };
    const prepare = (): Promise<unknown> => Promise.all([learnProjectSecrets(this.options), this.scope.home.ready]);
    return calls.judge((call) => prepare().then(() => judgement(call)), signal);
  }

  #takeUntold(): string[] {
    const texts = [...this.#untold.keys()];
    this.#untold.clear();
    if (texts.length <= MOST_REPORTS) return texts;
    const rest = `And ${texts.length - MOST_REPORTS} more like these.`;
    this.#turn?.calls.hooks.violation(new Refusal("refused", rest));
    return [...texts.slice(0, MOST_REPORTS), rest];
  }

  async #tidy(): Promise<void> {
    await (await this.#recording)?.recorder.tidy();
    const { journal, home } = this.options;
    const aside = join(asideFolder(home, journal.agent), `${journal.turn}-home`);
    const left = await this.scope.home
      .collect(this.scope.allowed?.paths ?? [], aside)
      .catch(
        (error) => new Refusal("disk", `Files in the agent's private home could not be moved: ${messageOf(error)}`),
      );
    if (left) this.report(left);
  }
}
