import { realpathSync } from "node:fs";
import type { Socket } from "node:net";
import { type CancellationToken, type MessageConnection, ResponseError } from "vscode-jsonrpc/node";
import type { Call } from "../../registry/agents/call.ts";
import type { Supervisor } from "../../registry/agents/supervisor.ts";
import { agentEnvironment } from "../../registry/config/environment.ts";
import { findProject } from "../../registry/git/project.ts";
import { log } from "../../registry/log.ts";
import { refuseIfMovedOn } from "../../registry/operations/plans.ts";
import { daemonTag, findTagged } from "../../registry/processes/tags.ts";
import { messageOf, Refusal } from "../../registry/refusal.ts";
import { type Caller, caller as callerSchema } from "../../registry/schemas/caller.ts";
import { parse } from "../../registry/schemas/parse.ts";
import { type Conditions, conditions } from "../../registry/schemas/plans.ts";
import type { Problem } from "../../registry/schemas/problems.ts";
import { redactError, redactProblem } from "../../registry/secrets.ts";
import { explained } from "../../registry/store/database.ts";
import { inBrief, isOrphan, take } from "../../registry/views/notices.ts";
import { atMost } from "../../registry/waiting.ts";
import { overSocket } from "../client/connect.ts";
import { type Operation, type OperationName, operations, type ParsedInputOf, tools } from "../operations.ts";
import * as protocol from "../protocol.ts";
import { dryRuns, handlers } from "./handlers.ts";
import { once } from "./repeats.ts";

const PROGRESS_MS = 1000;
const FAREWELL_MS = 1000;
/** A call that is not answered is tried again, on the next daemon. */
const NO_ANSWER = new Promise<never>(() => {});

interface CallInProgress {
  id: string;
  effect: Operation["effect"];
  /** Aborted when the caller stops waiting for it, which cancels nothing. */
  left: AbortController;
  call?: Call;
}

/** What a session needs of the daemon. */
interface SessionHost {
  readonly supervisor: Supervisor;
  readonly leaving: boolean;
  status(): protocol.DaemonStatus;
  stop(force: boolean): void;
  meet(release: protocol.Release): void;
}

/** One client's connection. */
export class Session {
  /** The calls in progress. */
  readonly calls = new Set<CallInProgress>();
  readonly #connection: MessageConnection;
  readonly #closed = new AbortController();
  #caller?: Caller;
  #showsNotices = true;
  #isAgent?: Promise<boolean>;

  constructor(
    private readonly daemon: SessionHost,
    private readonly socket: Socket,
  ) {
    const connection = overSocket(socket);
    this.#connection = connection;
    socket.on("close", () => this.#closed.abort());
    connection.onNotification(protocol.hello, ({ release, showsNotices = true, ...rest }) => {
      this.#showsNotices = showsNotices;
      const caller = parse(callerSchema, rest, "hello");
      this.#caller = { ...caller, env: agentEnvironment(caller.env) };
      daemon.meet(release);
    });
    connection.onRequest(protocol.call, (request, token) => this.#answer(() => this.#call(request, token)));
    connection.onNotification(protocol.leave, ({ id }) => {
      for (const call of this.calls) if (call.id === id) call.left.abort();
    });
    connection.onRequest(protocol.status, () => daemon.status());
    connection.onRequest(protocol.inherit, (launches) => daemon.supervisor.takeOver(launches));
    connection.onRequest(protocol.stop, ({ force }) =>
      this.#answer(() => this.#refuseAgents().then(() => daemon.stop(force))),
    );
    connection.listen();
  }

  /** Whether a call is part-way through a change, as opposed to reading or waiting for a turn. */
  get changing(): boolean {
    return [...this.calls].some(({ effect, call }) => effect !== "reads" && !call?.progress);
  }

  async close(farewell: { stopped: boolean; successor?: protocol.Release }): Promise<void> {
    const said = Promise.try(() => this.#connection.sendNotification(protocol.goodbye, farewell)).catch(() => {});
    // A client that has stopped reading does not hold up the daemon.
    await atMost(FAREWELL_MS, said);
    this.socket.end();
  }

  async #answer<T>(work: () => Promise<T>): Promise<T> {
    if (this.daemon.leaving) return NO_ANSWER;
    try {
      return await work();
    } catch (thrown) {
      const error = explained(thrown, this.daemon.supervisor.store.file);
      if (error instanceof Refusal) throw refused(error);
      if (this.daemon.leaving) return NO_ANSWER;
      log(error instanceof Error ? `${error.stack}` : String(error));
      throw refused(new Refusal("internal", `${messageOf(error)}. \`deleg8 daemon logs\` has the details.`));
    }
  }

  /** A backend may load deleg8 as one of the user's MCP servers, and its agent could then start others with no rules. */
  async #refuseAgents(): Promise<void> {
    if (await this.#fromAgent())
      throw new Refusal(
        "from_agent",
        "An agent may not manage agents. Put it to your orchestrator, with ask or in your reply.",
      );
  }

  #fromAgent(): Promise<boolean> {
    this.#isAgent ??= findTagged(daemonTag).then((pids) => pids.includes(this.#caller?.window.pid ?? 0));
    return this.#isAgent;
  }

  async #call(request: protocol.Request, token: CancellationToken): Promise<protocol.Result> {
    const { operation: name, id } = request;
    if (!isOperation(name) || !this.#caller)
      throw new Refusal("not_found", `This daemon has no operation ${name}. See \`deleg8 daemon status\`.`, name);
    const { dry_run, expect, ...rest } = Object(request.input);
    const given = parse(conditions, { dry_run, expect }, name);
    const input = parse(operations[name].input, rest, name);
    const effect = given.dry_run ? "reads" : operations[name].effect;
    const { supervisor } = this.daemon;
    const caller = { ...this.#caller, folder: realFolder(this.#caller.folder) };
    const fleet = supervisor.fleetAt(findProject(caller.folder).root);
    fleet.secrets.learnEnv(caller.env);

    const cancel = new AbortController();
    const abort = (): void =>
      cancel.abort(new Refusal("cancelled", "The call was cancelled before anything was started."));
    token.onCancellationRequested(abort);
    if (token.isCancellationRequested) abort();
    const entry: CallInProgress = { id, effect, left: new AbortController() };
    const gone = AbortSignal.any([cancel.signal, entry.left.signal, this.#closed.signal]);
    const reporter = setInterval(() => {
      const text = !gone.aborted && !this.socket.writableNeedDrain && entry.call?.progress?.();
      if (text) this.#connection.sendNotification(protocol.progress, { id, text }).catch(() => {});
      supervisor.changes.announce();
    }, PROGRESS_MS);
    this.calls.add(entry);
    supervisor.changes.announce();
    try {
      if (effect !== "reads") await this.#refuseAgents();
      const configProblem = await supervisor.enter(fleet, caller);
      // Finding out means reading the process table, so it is skipped when the call cannot meet a notice.
      const mayMeetNotices = name === "wait" || name === "wake" || fleet.store.notices.of(fleet.root).length > 0;
      const fromAgent = mayMeetNotices && (await this.#fromAgent());
      const call: Call = {
        id,
        turn: given.expect?.turn,
        caller,
        supervisor,
        fleet,
        configProblem,
        fromAgent,
        cancelled: cancel.signal,
        gone,
      };
      entry.call = call;
      const result = await once(call, { ...request, input }, effect, () => run(name, call, input, given));
      const notices = name in tools && this.#showsNotices ? inBrief(take(call, isOrphan)) : [];
      return notices.length ? { ...result, notices } : result;
    } finally {
      clearInterval(reporter);
      this.calls.delete(entry);
      supervisor.changes.announce();
    }
  }
}

/** Runs the call if what its caller expects still holds, or else only its dry run. */
async function run<Name extends OperationName>(
  name: Name,
  call: Call,
  input: ParsedInputOf<Name>,
  { dry_run, expect: { key, turn, version } = {} }: Conditions,
): Promise<protocol.Result> {
  if (key || turn) refuseIfMovedOn(call, Object(input).agent_id, key);
  if (dry_run || version !== undefined) {
    const plan = await dryRuns[name]?.(call, input);
    if (!plan)
      throw new Refusal(
        "invalid_input",
        `${name} has no dry run. These have one: ${Object.keys(dryRuns).join(", ")}.`,
        "dry_run",
      );
    if (dry_run) return { ...plan };
    if (plan.version !== version)
      throw new Refusal("outdated", "Nothing was done: the agent has moved on since you looked. Look, and try again.");
  }
  return handlers[name](call, input);
}

const isOperation = (name: string): name is OperationName => Object.hasOwn(operations, name);

function refused(refusal: Refusal): ResponseError<Problem> {
  return new ResponseError(protocol.REFUSED, redactError(refusal), redactProblem(refusal));
}

function realFolder(folder: string): string {
  try {
    return realpathSync(folder);
  } catch {
    throw new Refusal(
      "not_found",
      `The project folder ${folder} does not exist. Start deleg8 in a project, or correct DELEG8_CWD.`,
      folder,
    );
  }
}
