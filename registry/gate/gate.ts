import { join, resolve } from "node:path";
import { realPath } from "../paths.ts";
import { type Tag, tagged } from "../processes/tags.ts";
import { Refusal } from "../refusal.ts";
import { sandboxProblem } from "../sandbox/probe.ts";
import { sandboxWrapper } from "../sandbox/wrapper.ts";
import type { MayWrite } from "../worktrees/contract.ts";
import type { Setting } from "./bounds.ts";
import { checkCommand, checkRead, checkTool, checkWrite } from "./checks.ts";
import { type Reading, readCommand } from "./commands.ts";
import type { Action, Confinement, Gate, Needs, Verdict } from "./contract.ts";
import { Guard } from "./guard.ts";
import type { Locks } from "./locks.ts";
import { type Call, type Judgement, TurnCalls, type TurnHooks } from "./open-calls.ts";
import { search } from "./patterns.ts";
import { Scope } from "./scope.ts";
import { Holds } from "./turn-locks.ts";

interface GateOptions extends Setting {
  agent: string;
  locks: Locks;
  tag: Tag;
  confinement: Confinement;
}

interface Turn {
  calls: TurnCalls;
  holds: Holds;
}

const NO_TURN = "No turn is running, so nothing may run.";

export class AgentGate implements Gate {
  readonly #options: GateOptions;
  readonly #scope: Scope;
  readonly #guard: Guard;
  #turn: Turn | undefined;
  #ended: Promise<void> = Promise.resolve();

  constructor(options: GateOptions) {
    this.#options = options;
    const [cwd, root, projectRoot] = [realPath(options.cwd), realPath(options.root), realPath(options.projectRoot)];
    this.#scope = new Scope({ ...options, cwd, root, projectRoot });
    this.#guard = new Guard(this.#scope);
  }

  startTurn(hooks: TurnHooks): void {
    this.#guard.startTurn();
    const { agent, locks, rules } = this.#options;
    const calls = new TurnCalls(hooks);
    const holds = new Holds({ ...hooks, agent, locks, exclusive: rules.exclusive, ended: calls.ended });
    this.#turn = { calls, holds };
  }

  endTurn(): Promise<void> {
    if (this.#turn) this.#ended = this.#finish(this.#turn);
    this.#turn = undefined;
    return this.#ended;
  }

  async #finish({ calls, holds }: Turn): Promise<void> {
    await calls.end();
    holds.releaseAll();
    // A deletion is dated by its folder, so the record closes before the guard tidies the top folder.
    await calls.hooks.record.finish().catch(() => {});
    this.#guard.endTurn();
  }

  admit(action: Action, signal?: AbortSignal): Promise<Verdict> {
    return this.#judge(signal, async (call) => {
      if (action.kind === "command") {
        const { spellings, aims } = readCommand(action.command);
        checkCommand(this.#options.rules, spellings, await this.#sandboxed());
        const reading = {
          spellings,
          aims: aims.map((path) => resolve(this.#scope.setting.cwd, action.cwd ?? "", path)),
        };
        return this.#run(reading, this.#options.confinement, call);
      }
      if (action.kind === "foreign") checkTool(this.#options.rules, action.tool, action.server);
      else if (action.kind === "read") checkRead(this.#scope, action.paths);
      else {
        const paths = await checkWrite(this.#scope, action.paths);
        this.#guard.willWrite(paths);
        call.steps.push(await call.turn.record.writing(paths));
      }
      return [];
    });
  }

  /** For the orchestrator's own `verify` command, to which the denylist does not apply. */
  admitCheck(command: string, signal?: AbortSignal): Promise<Verdict> {
    return this.#judge(signal, (call) => this.#run({ ...readCommand(command), aims: [] }, "command", call));
  }

  refuse(reason: string): string {
    this.#turn?.calls.hooks.violation(reason);
    return reason;
  }

  async confine(needs: Needs): Promise<string[]> {
    if (!(await this.#sandboxed())) return [];
    const { writable, readOnly, hidden } = await this.#guard.standingPlan();
    const plan = { writable: [...writable, ...needs.writable], readOnly: [...readOnly, ...needs.readOnly], hidden };
    return sandboxWrapper(plan, this.#options.env);
  }

  mayWrite(pathFromRoot: string): ReturnType<MayWrite> {
    const path = join(this.#scope.setting.root, pathFromRoot);
    return this.#guard.strays.get(path) ?? !this.#scope.objection(path);
  }

  async acquire(pattern: string): Promise<string> {
    return this.#running.holds.acquire(pattern);
  }

  release(pattern: string): string {
    return this.#running.holds.release(pattern);
  }

  get #running(): Turn {
    if (!this.#turn) throw new Refusal(NO_TURN);
    return this.#turn;
  }

  async #judge(signal: AbortSignal | undefined, judgement: Judgement): Promise<Verdict> {
    return this.#turn?.calls.judge(judgement, signal) ?? { allowed: false, reason: NO_TURN };
  }

  async #sandboxed(): Promise<boolean> {
    return this.#options.rules.sandbox !== "full-access" && !(await sandboxProblem(this.#options.env));
  }

  async #run(
    { spellings: command, aims }: Reading,
    confinement: Confinement,
    { turn, steps, giveUp }: Call,
  ): Promise<string[]> {
    const { agent, rules, locks, tag, env } = this.#options;
    const matching = rules.exclusive.filter(({ pattern }) => search(pattern, command));
    const claim = { agent, rules: matching, command, tell: turn.lock };
    await locks.take(claim, giveUp);
    steps.push(() => locks.free(claim));
    const plans = confinement === "command" ? "own plan" : "standing plan";
    const cover = (await this.#sandboxed()) ? plans : "none";
    const prepared = this.#guard.prepare(command, cover);
    const recording = turn.record.writing(undefined, aims).then((end) => steps.push(end));
    // A failure must wait for the other half, whose step would otherwise never be undone.
    await Promise.allSettled([prepared, recording]);
    await Promise.all([prepared, recording]);
    const { plan, finish } = await this.#guard.begin(cover);
    if (finish) steps.push(finish);
    if (confinement === "conversation") return [];
    const tags = Object.entries(tagged(tag)).map(([name, value]) => `${name}=${value}`);
    return ["/usr/bin/env", "-u", "DELEG8_GATE", ...tags, ...(plan ? await sandboxWrapper(plan, env) : [])];
  }
}
