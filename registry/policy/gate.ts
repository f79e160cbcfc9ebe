import { join, resolve } from "node:path";
import { type Mark, marked } from "../processes/marks.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { MayWrite, TurnRecord } from "../workspace/contract.ts";
import type { Setting } from "./bounds.ts";
import { checkCommand, checkRead, checkTool, checkWrite } from "./checks.ts";
import { type Reading, readCommand } from "./commands.ts";
import type { Action, Confinement, Gate, Verdict, WritePlan } from "./contract.ts";
import { Guard } from "./guard.ts";
import { Holds } from "./holds.ts";
import type { LockEvent, Locks } from "./locks.ts";
import { realPath } from "./paths.ts";
import { search } from "./patterns.ts";
import { sandboxProblem } from "./protection.ts";
import { sandboxWrapper } from "./sandbox.ts";
import { Scope } from "./scope.ts";

export interface GateOptions extends Setting {
  agent: string;
  locks: Locks;
  mark: Mark;
  confinement: Confinement;
}

export interface TurnHooks {
  record: TurnRecord;
  violation: (text: string) => void;
  lock: (event: LockEvent) => void;
}

interface Turn extends TurnHooks {
  ending: AbortController;
  admissions: Set<Promise<Verdict>>;
  /** The `done` of each allowed call that has not finished. */
  unfinished: Set<() => Promise<unknown>>;
  holds: Holds;
}

/** What must be undone when a call ends, last first. A step may give a note for the model. */
type Step = () => unknown;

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
    const ending = new AbortController();
    const holds = new Holds({ ...hooks, agent, locks, exclusive: rules.exclusive, ended: ending.signal });
    this.#turn = { ...hooks, ending, holds, admissions: new Set(), unfinished: new Set() };
  }

  endTurn(): Promise<void> {
    if (this.#turn) this.#ended = this.#finish(this.#turn);
    this.#turn = undefined;
    return this.#ended;
  }

  async #finish(turn: Turn): Promise<void> {
    turn.ending.abort();
    await Promise.all(turn.admissions);
    await Promise.all([...turn.unfinished].map((done) => done()));
    turn.holds.releaseAll();
    // A deletion is dated by its folder, so the record closes before the guard tidies the top folder.
    await turn.record.finish().catch(() => {});
    this.#guard.endTurn();
  }

  admit(action: Action, signal?: AbortSignal): Promise<Verdict> {
    return this.#judge(signal, async (turn, steps, giveUp) => {
      if (action.kind === "command") {
        const { spellings, aims } = readCommand(action.command);
        checkCommand(this.#options.rules, spellings, await this.#sandboxed());
        const reading = {
          spellings,
          aims: aims.map((path) => resolve(this.#scope.setting.cwd, action.cwd ?? "", path)),
        };
        return this.#run(reading, this.#options.confinement, turn, steps, giveUp);
      }
      if (action.kind === "foreign") checkTool(this.#options.rules, action.tool, action.server);
      else if (action.kind === "read") checkRead(this.#scope, action.paths);
      else {
        const paths = await checkWrite(this.#scope, action.paths);
        this.#guard.willWrite(paths);
        steps.push(await turn.record.writing(paths));
      }
      return [];
    });
  }

  /** For the orchestrator's own `verify` command, to which the denylist does not apply. */
  admitCheck(command: string, signal?: AbortSignal): Promise<Verdict> {
    return this.#judge(signal, (turn, steps, giveUp) =>
      this.#run({ ...readCommand(command), aims: [] }, "command", turn, steps, giveUp),
    );
  }

  refuse(reason: string): string {
    this.#turn?.violation(reason);
    return reason;
  }

  async plan(): Promise<WritePlan | undefined> {
    return (await this.#sandboxed()) ? this.#guard.standingPlan() : undefined;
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

  /** `prepare` throws to refuse, and gives the wrapper to allow. */
  #judge(
    signal: AbortSignal | undefined,
    prepare: (turn: Turn, steps: Step[], giveUp: AbortSignal) => Promise<string[]>,
  ): Promise<Verdict> {
    const turn = this.#turn;
    if (!turn) return Promise.resolve({ allowed: false, reason: NO_TURN });
    const giveUp = signal ? AbortSignal.any([signal, turn.ending.signal]) : turn.ending.signal;
    const steps: Step[] = [];
    let finished: Promise<string | undefined> | undefined;
    const done = (): Promise<string | undefined> => {
      finished ??= unwind(steps, turn).finally(() => turn.unfinished.delete(done));
      return finished;
    };
    const verdict = (async (): Promise<Verdict> => {
      try {
        const wrapper = await prepare(turn, steps, giveUp);
        if (giveUp.aborted) throw new Refusal("The call was cancelled.");
        if (steps.length > 0) turn.unfinished.add(done);
        return { allowed: true, wrapper, done };
      } catch (error) {
        await done();
        const reason = error instanceof Refusal ? error.message : `The call could not be checked: ${messageOf(error)}`;
        if (!giveUp.aborted) turn.violation(reason);
        return { allowed: false, reason };
      }
    })();
    turn.admissions.add(verdict);
    return verdict.finally(() => turn.admissions.delete(verdict));
  }

  async #sandboxed(): Promise<boolean> {
    return this.#options.rules.sandbox !== "full-access" && !(await sandboxProblem(this.#options.env));
  }

  async #run(
    { spellings: command, aims }: Reading,
    confinement: Confinement,
    turn: Turn,
    steps: Step[],
    giveUp: AbortSignal,
  ): Promise<string[]> {
    const { agent, rules, locks, mark, env } = this.#options;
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
    const marks = Object.entries(marked(mark)).map(([name, value]) => `${name}=${value}`);
    return ["/usr/bin/env", "-u", "DELEG8_GATE", ...marks, ...(plan ? await sandboxWrapper(plan, env) : [])];
  }
}

/** Runs every step even if one fails, so that no lock stays held. */
async function unwind(steps: Step[], turn: Turn): Promise<string | undefined> {
  const notes: string[] = [];
  for (const step of steps.toReversed()) {
    const note = await Promise.try(step).catch(
      (error) => `The call's writes could not be checked: ${messageOf(error)}`,
    );
    if (typeof note !== "string") continue;
    turn.violation(note);
    notes.push(note);
  }
  return notes.join("\n") || undefined;
}
