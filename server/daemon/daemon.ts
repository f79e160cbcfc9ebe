import type { Database } from "bun:sqlite";
import { rmSync } from "node:fs";
import { expire } from "../../registry/agents/expiry.ts";
import { noteOutage, setHeartbeat } from "../../registry/agents/outages.ts";
import { Supervisor } from "../../registry/agents/supervisor.ts";
import { inBackground, logUnexpected } from "../../registry/background.ts";
import { log, logTo } from "../../registry/log.ts";
import { FleetPipeline } from "../../registry/pipeline/pipeline.ts";
import { daemonTag, endTagged } from "../../registry/processes/tags.ts";
import { Refusal } from "../../registry/refusal.ts";
import { type Home, inState } from "../../registry/schemas/home.ts";
import { explained } from "../../registry/store/database.ts";
import { Alarm, atMost } from "../../registry/waiting.ts";
import { connect } from "../client/connect.ts";
import { logFile } from "../home.ts";
import { type DaemonStatus, inherit, type Release } from "../protocol.ts";
import { release } from "../release.ts";
import { Listener, removeStaleSockets } from "./listener.ts";
import { logWriter } from "./log-file.ts";
import { Session } from "./session.ts";
import { Watchdog } from "./watchdog.ts";

/** How long the daemon stays with nothing to do. */
const LINGER_MS: number = Number(process.env.DELEG8_LINGER_MS) || 60_000;
/** Bun's own timer for collecting garbage is off, as it wakes an idle process each second. This one rings once. */
const QUIET_MS = 2000;
/** What has not ended by then is killed, and the next daemon takes it for a crash. */
const SHUT_DOWN_MS = 15_000;

type WhyLeaving = "stopped" | "signalled" | "done";

/** The daemon's own life: listening, leaving when idle or told to, and handing over to a newer release. */
export class Daemon {
  readonly supervisor: Supervisor;
  readonly #sessions = new Set<Session>();
  readonly #listener: Listener;
  readonly #linger = new Alarm(() => (this.supervisor.notifying ? this.#review() : this.#leave("done")));
  readonly #tidy = new Alarm(() => inBackground(expire(this.home, this.supervisor.store).finally(() => Bun.gc(true))));
  readonly #reviewAgain = new Alarm(() => this.#review());
  #watchdog?: Watchdog;
  #successor?: Release;
  leaving = false;

  constructor(
    private readonly home: Home,
    private readonly lock: Database,
  ) {
    logTo(logWriter(logFile(home)));
    this.supervisor = new Supervisor(home, (fleet, supervisor) => new FleetPipeline(fleet, supervisor));
    this.#listener = new Listener(home, lock.filename, (socket) => {
      const session = new Session(this, socket);
      this.#sessions.add(session);
      socket.on("close", () => this.#sessions.delete(session));
    });
  }

  get #tagFile(): string {
    return inState(this.home, "daemon.tag");
  }

  get #changing(): boolean {
    return this.#sessions.values().some(({ changing }) => changing);
  }

  async start(): Promise<void> {
    // One agent's fault must not cost the others their turns.
    for (const event of ["uncaughtException", "unhandledRejection"]) process.on(event, logUnexpected);
    for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => this.#leave("signalled"));
    this.#watchdog = await Watchdog.start(this.#tagFile);
    removeStaleSockets(this.home);
    await noteOutage(this.home);
    await this.supervisor.recover().catch((error) => Promise.reject(explained(error, this.supervisor.store.file)));
    await this.#listener.open();
    log(`deleg8 ${release.version} started as process ${process.pid}, with watchdog ${this.#watchdog.shell.pid}`);
    inBackground(this.supervisor.changes.until(() => this.#review()));
  }

  status(): DaemonStatus {
    const { agents } = this.supervisor;
    return {
      pid: process.pid,
      version: release.version,
      home: this.home.root,
      running: agents.filter(({ queue, record }) => queue.active && !record.spec.owner).length,
      queued: agents.reduce((sum, { queue }) => sum + queue.waiting.length, 0),
      successor: this.#successor?.version,
    };
  }

  stop(force: boolean): void {
    const { running } = this.status();
    if (running && !force) {
      throw new Refusal(
        "busy",
        `${running} turn(s) are running. Wait for them, or add --force to cut them; send then resumes each.`,
      );
    }
    setImmediate(() => this.#leave("stopped"));
  }

  /** A client has said which release it is. A newer one takes over once the running turns have ended. */
  meet(other: Release): void {
    if (Bun.semver.order(other.version, (this.#successor ?? release).version) <= 0) return;
    this.#successor = other;
    log(`handing over to ${other.version}`);
    this.supervisor.closeQueue(`deleg8 ${other.version} to take over, once the running turns end`);
  }

  /** Called whenever an agent changes or a call starts or ends. It never throws, which would end those calls. */
  #review(): void {
    for (const step of [this.#updateWatchdog, this.#planLeaving]) {
      try {
        step.call(this);
      } catch (error) {
        logUnexpected(error);
        // No further change may ever come.
        this.#reviewAgain.set(Date.now() + 2 * LINGER_MS);
      }
    }
  }

  #updateWatchdog(): void {
    if (this.leaving) return;
    this.#watchdog?.hold(this.supervisor.launches(true));
    setHeartbeat(this.home, this.supervisor.hasRunningTurns);
  }

  #planLeaving(): void {
    // First, so that a throw below never leaves a busy daemon set to exit.
    this.#linger.set(undefined);
    const idle = !this.supervisor.needed && !this.#sessions.values().some(({ calls }) => calls.size);
    if (idle) this.#linger.set(Date.now() + LINGER_MS);
    this.#tidy.set(Date.now() + QUIET_MS);
    const working = (): boolean =>
      this.supervisor.agents.some(({ run, turnsBlocked }) => run || turnsBlocked) || this.#changing;
    // A turn that has just ended gets its answer out first.
    if (this.#successor && !working()) setImmediate(() => working() || this.#leave("done"));
  }

  #leave(why: WhyLeaving): void {
    if (this.leaving) return;
    this.leaving = true;
    this.#shutDown(why)
      .catch(logUnexpected)
      .finally(() => process.exit(0));
  }

  /** A signal may come from anything, such as a machine short of memory, so the watchdog carries on after one. */
  async #shutDown(why: WhyLeaving): Promise<void> {
    const successor = why === "done" ? this.#successor : undefined;
    if (why !== "signalled") this.#watchdog?.hold({});
    this.#listener.close();
    await atMost(
      SHUT_DOWN_MS,
      this.supervisor.shutDown(why === "stopped", () => !this.#changing),
    );
    await endTagged(daemonTag);
    rmSync(this.#tagFile, { force: true });
    const launches = this.supervisor.launches();
    const unattended = why === "signalled" ? this.supervisor.launches(true) : {};
    this.#watchdog?.hold(unattended);
    const stopped = why !== "done" && Object.keys(unattended).length === 0;
    log(stopped ? "stopped" : "leaving");
    this.supervisor.store.close();
    this.lock.close();
    await Promise.all([...this.#sessions].map((session) => session.close({ stopped, successor })));
    // Environments are never stored, so those of the waiting turns go straight to the new daemon.
    if (successor && Object.keys(launches).length)
      await (await connect(this.home, successor)).sendRequest(inherit, launches);
  }
}
