import { resolve } from "node:path";
import type { Journal } from "../changes/journal.ts";
import { realPath } from "../paths.ts";
import { endTagged, type Tag } from "../processes/tags.ts";
import { Refusal } from "../refusal.ts";
import { type Protections, protectionsFor } from "../sandbox/probe.ts";
import type { Env } from "../schemas/home.ts";
import type { Allowed, Rules } from "../schemas/rules.ts";
import { mountsFor } from "./allow.ts";
import type { Workplace } from "./bounds.ts";
import { checkCommand, checkRead, checkTool, checkWeb, hiddenNamed, whyHidden } from "./checks.ts";
import { readCommand, type Spelling } from "./commands.ts";
import { ComparedWrites } from "./compared-writes.ts";
import type { Action, Confinement, Gate, Needs, Verdict } from "./contract.ts";
import { learnEnvFiles, learnIfEnvFile } from "./env-files.ts";
import type { Locks } from "./locks.ts";
import { type Judgement, type OpenCall, OpenCalls, type TurnHooks } from "./open-calls.ts";
import { search } from "./patterns.ts";
import { Reach } from "./reach.ts";
import type { Recorder, RecorderOwner } from "./recorder.ts";
import { MAY_ASK } from "./rules.ts";
import { Scope } from "./scope.ts";
import { checkWrite, recordWrite } from "./tool-writes.ts";
import { TurnLocks } from "./turn-locks.ts";
import { wrapperFor } from "./wrapper.ts";

interface GateOptions extends Workplace {
  agent: string;
  locks: Locks;
  tag: Tag;
  confinement: Confinement;
  journal: Journal;
  /** Set for each command, on top of the backend's environment. */
  variables: Env;
}

const NO_TURN = "No turn is running, so nothing may run.";
/** A command that is refused a whole tree would otherwise fill the result. */
const MOST_REPORTS = 20;

/** One agent's gate. It lasts as long as the agent's processes, which may write between turns too. */
export class AgentGate implements Gate, RecorderOwner {
  scope: Scope;
  readonly reach: Reach;
  readonly #options: GateOptions;
  #recorder: Promise<{ recorder: Recorder; protections: Protections }> | undefined;
  #turn: { calls: OpenCalls; locks: TurnLocks } | undefined;
  /** What the model has yet to be told of its commands' writes. */
  readonly #untold = new Set<string>();
  /** What `allow` had opened when the backend was confined. Its sandbox cannot change afterwards. */
  #confinedWith: string[] | undefined;
  /** The ending of its commands after a failure, which must not catch those of the next turn. */
  #failing: Promise<void> | undefined;
  #ended: Promise<void> = Promise.resolve();

  constructor(options: GateOptions) {
    const [cwd, root, projectRoot] = [realPath(options.cwd), realPath(options.root), realPath(options.projectRoot)];
    this.#options = { ...options, cwd, root, projectRoot };
    this.scope = new Scope(this.#options, options.journal.tree);
    this.reach = new Reach(this, options.journal, options.tag, options.confinement);
    // Begun now, so that it is done while the backend starts. The first call waits for it.
    this.#learnSecrets().catch(() => {});
  }

  /** False if these rules, or what the next turn is allowed, need a new gate, and with it new processes. */
  adopt(rules: Rules, allowed?: Allowed): boolean {
    const present = this.scope.workplace.rules;
    const isSame = Bun.deepEquals(rules, present);
    if (this.#confinedWith && !(isSame && Bun.deepEquals(this.#confinedWith, mountsFor(allowed)))) return false;
    if (rules.sandbox !== present.sandbox || (rules.network === "off") !== (present.network === "off")) return false;
    if (!isSame) this.scope = new Scope({ ...this.#options, rules }, this.scope.tree);
    this.scope.allow(allowed);
    return true;
  }

  /** `turn` is its number among the agent's turns. `allowed` holds until it ends. */
  async startTurn(turn: number, hooks: TurnHooks, allowed?: Allowed): Promise<void> {
    const { agent, locks, journal } = this.#options;
    this.scope.allow(allowed);
    await Promise.all([journal.startTurn(turn), this.#failing]);
    const calls = new OpenCalls(hooks, () => this.#takeUntold());
    const { exclusive } = this.scope.workplace.rules;
    this.#turn = { calls, locks: new TurnLocks({ ...hooks, agent, locks, exclusive, ended: calls.ended }) };
    for (const text of [...this.#untold].slice(0, MOST_REPORTS)) hooks.violation(text);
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
    const { journal } = this.#options;
    await journal.startTurn(turn);
    await new ComparedWrites(this, journal, undefined).recover();
  }

  /** Call when the agent's processes have ended. */
  async close(): Promise<void> {
    (await this.#recorder?.catch(() => {}))?.recorder.close();
    await this.reach.close();
  }

  admit(action: Action, signal?: AbortSignal): Promise<Verdict> {
    return this.#judge(signal, async (call) => {
      const { scope } = this;
      const { confinement, journal } = this.#options;
      if (action.kind === "command") {
        const spellings = readCommand(action.command);
        const { sandbox, watcher } = (await this.#recording()).protections;
        checkCommand(scope, spellings, sandbox !== undefined || watcher);
        for (const path of hiddenNamed(scope, spellings, action.cwd ?? scope.workplace.cwd)) {
          if (!sandbox && !watcher) throw new Refusal(whyHidden(scope, path));
          if (sandbox) this.report(whyHidden(scope, path));
        }
        this.reach.startCommand(action.command);
        return this.#run(spellings, confinement, call);
      }
      if (action.kind === "foreign") await checkTool(scope, action);
      else if (action.kind === "web") {
        checkWeb(scope, action.request);
        call.steps.push(this.reach.startFetch(action.request));
      } else if (action.kind === "read") {
        checkRead(scope, action.paths);
        for (const path of action.paths) learnIfEnvFile(resolve(scope.workplace.cwd, path));
      } else {
        scope.forget();
        const paths = await checkWrite(scope, action.paths);
        call.steps.push(() => paths.forEach(learnIfEnvFile));
        // A backend that runs under the watcher has its file tools seen there.
        const isWatched = confinement === "conversation" && (await this.#recording()).protections.watcher;
        if (isWatched) call.steps.push(await (await this.#recording()).recorder.startCommand());
        else await recordWrite(journal, paths, (end) => call.steps.push(() => end()));
      }
      return [];
    });
  }

  /** For the orchestrator's own `verify` command, to which the denylist does not apply. */
  async admitCheck(command: string, signal?: AbortSignal): Promise<Verdict> {
    await this.#tidy();
    this.reach.startCommand(command);
    return this.#judge(signal, (call) => this.#run(readCommand(command), "command", call, true));
  }

  refuse(reason: string): string {
    this.#turn?.calls.hooks.violation(reason);
    return `${reason} ${MAY_ASK}`;
  }

  allowsWeb(): boolean {
    return this.scope.workplace.rules.network !== "off";
  }

  confine(needs: Needs): Promise<string[]> {
    this.scope.needs = needs;
    this.scope.allow(this.scope.allowed);
    this.#confinedWith = mountsFor(this.scope.allowed);
    return this.#wrapper();
  }

  report(text: string): void {
    if (this.#untold.has(text)) return;
    if (this.#untold.add(text).size <= MOST_REPORTS) this.refuse(text);
  }

  fail(error: string): void {
    this.#turn?.calls.hooks.cut(error);
    this.#recorder = undefined;
    this.#failing = endTagged(this.#options.tag);
  }

  async acquire(pattern: string): Promise<string> {
    return this.#locks.acquire(pattern);
  }

  release(pattern: string): string {
    return this.#locks.release(pattern);
  }

  get #locks(): TurnLocks {
    if (!this.#turn || this.#turn.calls.ended.aborted) throw new Refusal(NO_TURN);
    return this.#turn.locks;
  }

  async #judge(signal: AbortSignal | undefined, judgement: Judgement): Promise<Verdict> {
    const calls = this.#turn?.calls;
    if (!calls || calls.ended.aborted) return { allowed: false, reason: NO_TURN };
    return calls.judge((call) => this.#learnSecrets().then(() => judgement(call)), signal);
  }

  #takeUntold(): string[] {
    const texts = [...this.#untold];
    this.#untold.clear();
    if (texts.length <= MOST_REPORTS) return texts;
    const rest = `And ${texts.length - MOST_REPORTS} more like these.`;
    this.refuse(rest);
    return [...texts.slice(0, MOST_REPORTS), rest];
  }

  #learnSecrets(): Promise<void> {
    const { projectRoot, root, cwd, env } = this.#options;
    return learnEnvFiles(projectRoot, env, root, cwd);
  }

  async #tidy(): Promise<void> {
    await (await this.#recorder)?.recorder.tidy();
  }

  #recording(): Promise<{ recorder: Recorder; protections: Protections }> {
    const { rules, home, env, journal } = this.#options;
    this.#recorder ??= protectionsFor(rules, home, env).then(async (protections) => {
      if (!protections.watcher)
        return { protections, recorder: new ComparedWrites(this, journal, protections.sandbox) };
      // The watcher's code calls into Linux as it loads.
      const { WatchedWrites } = await import("./watched-writes.ts");
      return { protections, recorder: new WatchedWrites(this, journal, protections.sandbox !== undefined) };
    });
    return this.#recorder;
  }

  async #wrapper(isCheck = false): Promise<string[]> {
    return wrapperFor(this, await this.#recording(), this.#options, isCheck);
  }

  async #run(
    command: Spelling[],
    confinement: Confinement,
    { hooks, steps, giveUp }: OpenCall,
    isCheck = false,
  ): Promise<string[]> {
    const { agent, locks } = this.#options;
    const matching = this.scope.workplace.rules.exclusive.filter(({ pattern }) => search(pattern, command));
    const claim = { agent, rules: matching, command, tell: hooks.lock };
    await locks.take(claim, giveUp);
    steps.push(() => locks.free(claim));
    this.scope.forget();
    // The command may print a file that it makes itself.
    steps.push(() => this.#learnSecrets());
    const wrapper = confinement === "command" ? await this.#wrapper(isCheck) : [];
    steps.push(await (await this.#recording()).recorder.startCommand());
    return wrapper;
  }
}
