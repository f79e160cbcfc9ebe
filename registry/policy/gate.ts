import { join, relative, resolve } from "node:path";
import { type Mark, marked } from "../processes/marks.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { TurnRecord } from "../workspace/contract.ts";
import { type Setting, userHome } from "./bounds.ts";
import { type Spelling, spell } from "./commands.ts";
import type { Action, Confinement, Gate, Verdict, WritePlan } from "./contract.ts";
import type { Claim, LockEvent, Locks } from "./locks.ts";
import { look, realPath, within } from "./paths.ts";
import { search } from "./patterns.ts";
import { sandboxProblem } from "./protection.ts";
import { excerpt } from "./rules.ts";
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
  violation(text: string): void;
  lock(event: LockEvent): void;
}

interface Turn extends TurnHooks {
  ending: AbortController;
  admissions: Set<Promise<Verdict>>;
  /** The `done` of each allowed call that has not finished. */
  unfinished: Set<() => Promise<unknown>>;
  /** The locks held across commands, by pattern. */
  acquired: Map<string, Claim>;
}

/** What must be undone when a call ends, last first. A step may give a note for the model. */
type Step = () => unknown;

const NO_TURN = "No turn is running, so nothing may run.";
const LONGEST_PATH = 4096;

export class AgentGate implements Gate {
  readonly #options: GateOptions;
  readonly #scope: Scope;
  #turn: Turn | undefined;
  #ended: Promise<void> = Promise.resolve();

  constructor(options: GateOptions) {
    this.#options = options;
    this.#scope = new Scope({ ...options, cwd: realPath(options.cwd), root: realPath(options.root) });
  }

  startTurn(hooks: TurnHooks): void {
    this.#scope.forget();
    this.#turn = {
      record: hooks.record,
      violation: (text) => hooks.violation(text),
      lock: (event) => hooks.lock(event),
      ending: new AbortController(),
      admissions: new Set(),
      unfinished: new Set(),
      acquired: new Map(),
    };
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
    for (const claim of turn.acquired.values()) this.#options.locks.free(claim);
  }

  admit(action: Action, signal?: AbortSignal): Promise<Verdict> {
    return this.#judge(signal, async (turn, steps, giveUp) => {
      if (action.kind === "command") {
        const spellings = spell(action.command);
        await this.#checkCommand(spellings);
        return this.#run(spellings, this.#options.confinement, turn, steps, giveUp);
      }
      if (action.kind === "foreign") this.#checkTool(action.tool, action.server);
      else if (action.kind === "read") this.#checkRead(action.paths);
      else steps.push(await turn.record.writing(this.#checkWrite(action.paths)));
      return [];
    });
  }

  /** For the orchestrator's own `verify` command, to which the denylist does not apply. */
  admitCheck(command: string, signal?: AbortSignal): Promise<Verdict> {
    return this.#judge(signal, (turn, steps, giveUp) => this.#run(spell(command), "command", turn, steps, giveUp));
  }

  refuse(reason: string): string {
    this.#turn?.violation(reason);
    return reason;
  }

  async plan(): Promise<WritePlan | undefined> {
    return (await this.#sandboxed()) ? this.#scope.bounds() : undefined;
  }

  /** Whether the agent's commands were able to change a file. */
  mayWrite(pathFromRoot: string): boolean {
    return !this.#scope.objection(join(this.#scope.setting.root, pathFromRoot), false);
  }

  async acquire(pattern: string): Promise<string> {
    const turn = this.#turn;
    if (!turn) throw new Refusal(NO_TURN);
    const { agent, locks } = this.#options;
    const rule = this.#lockNamed(pattern);
    const claim = { agent, rules: [rule], tell: turn.lock };
    await locks.take(claim, turn.ending.signal).catch((error) => {
      if (!turn.ending.signal.aborted) turn.violation(messageOf(error));
      throw error;
    });
    if (turn.ending.signal.aborted || turn.acquired.has(rule.pattern)) locks.free(claim);
    else turn.acquired.set(rule.pattern, claim);
    return `You hold ${excerpt(rule.pattern)} until exclusive_release or the end of this turn.`;
  }

  release(pattern: string): string {
    const { pattern: name } = this.#lockNamed(pattern);
    const claim = this.#turn?.acquired.get(name);
    if (!claim) throw new Refusal(`You do not hold ${excerpt(name)}.`);
    this.#turn?.acquired.delete(name);
    this.#options.locks.free(claim);
    return `Freed ${excerpt(name)}.`;
  }

  /** Models name a lock by its pattern, or by a command that it matches. */
  #lockNamed(name: string): Claim["rules"][number] {
    const { exclusive } = this.#options.rules;
    const rule =
      exclusive.find(({ pattern }) => pattern === name) ??
      exclusive.find(({ pattern }) => search(pattern, [{ text: name }]));
    if (rule) return rule;
    const known = exclusive.map(({ pattern }) => excerpt(pattern)).join(", ") || "none";
    throw new Refusal(`${excerpt(name)} is not one of your exclusive patterns (${known}).`);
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

  async #checkCommand(spellings: Spelling[]): Promise<void> {
    const { rules } = this.#options;
    for (const pattern of rules.denylist) {
      const found = search(pattern, spellings);
      if (found)
        throw new Refusal(`Refused ${excerpt(found.text)}: the denylist has ${excerpt(pattern)}. Nothing ran.`);
    }
    if (rules.sandbox === "read-only" && !(await this.#sandboxed())) {
      throw new Refusal("Refused a command: without an OS sandbox a read-only agent has no shell. Use the file tools.");
    }
  }

  async #run(
    command: Spelling[],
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
    steps.push(await turn.record.writing());
    if (confinement === "conversation") return [];
    const plan = await this.plan();
    const marks = Object.entries(marked(mark)).map(([name, value]) => `${name}=${value}`);
    return ["/usr/bin/env", "-u", "DELEG8_GATE", ...marks, ...(plan ? await sandboxWrapper(plan, env) : [])];
  }

  /** Where a tool may take a path to lead: `link/..` and `~` each mean one thing to the system and another to some tools. */
  #meanings(path: string): string[] {
    if (path.length > LONGEST_PATH || path.includes("\0")) throw new Refusal(`${excerpt(path)} is not a valid path.`);
    const { cwd, env } = this.#scope.setting;
    const spelled = path.replace(/^~(?=\/|$)/, () => userHome(env));
    return [...new Set([realPath(spelled, cwd), realPath(resolve(cwd, spelled))])];
  }

  #checkRead(paths: string[]): void {
    const hidden = paths.find((path) => this.#meanings(path).some((real) => this.#scope.hides(real)));
    if (hidden) throw new Refusal(`Refused to read ${excerpt(hidden)}: it is deleg8's own state.`);
  }

  #checkWrite(paths: string[]): string[] {
    const { cwd } = this.#scope.setting;
    const real = [...new Set(paths.flatMap((path) => this.#meanings(path)))];
    for (const path of real) {
      const stats = this.#scope.match && look(path);
      const linked = stats?.isFile() && stats.nlink > 1 ? "has other hard links, which may lie outside your scope" : "";
      const objection = this.#scope.objection(path) ?? linked;
      if (objection)
        throw new Refusal(`Refused a write: ${within(cwd, path) ? relative(cwd, path) : path} ${objection}.`);
    }
    return real;
  }

  #checkTool(tool: string, server: string | undefined): void {
    const { sandbox, own, allowTools } = this.#options.rules;
    if (sandbox !== "read-only" && !own) return;
    const flat = (name: string): string => name.toLowerCase().replace(/[^a-z0-9*]+/g, "_");
    const names = [tool, ...(server ? [server, `${server}_${tool}`, `mcp_${server}_${tool}`] : [])].map(flat);
    if (allowTools.some((allowed) => names.some((name) => new Bun.Glob(flat(allowed)).match(name)))) return;
    throw new Refusal(`Refused the tool ${excerpt(tool)}: it could write anywhere, and allow_tools does not name it.`);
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
