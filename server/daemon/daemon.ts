import type { Database } from "bun:sqlite";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expire } from "../../registry/agents/expiry.ts";
import { Supervisor } from "../../registry/agents/supervisor.ts";
import { log, logTo } from "../../registry/log.ts";
import { daemonTag, endTagged } from "../../registry/processes/tags.ts";
import { messageOf, Refusal } from "../../registry/refusal.ts";
import type { Home } from "../../registry/schemas/home.ts";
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

/** The daemon's own life: listening, leaving when idle or told to, and handing over to a newer release. */
export class Daemon {
  readonly supervisor: Supervisor;
  readonly #sessions = new Set<Session>();
  readonly #listener: Listener;
  readonly #linger = new Alarm(() => void (this.supervisor.notifying ? this.#review() : this.#leave("done")));
  readonly #tidy = new Alarm(() => {
    void expire(this.home, this.supervisor.store)
      .catch((error) => log(`tidying: ${messageOf(error)}`))
      .then(() => Bun.gc(true));
  });
  #watchdog?: Watchdog;
  #successor?: Release;
  leaving = false;

  constructor(
    private readonly home: Home,
    private readonly lock: Database,
  ) {
    logTo(logWriter(logFile(home)));
    this.supervisor = new Supervisor(home);
    this.#listener = new Listener(home, lock.filename, (socket) => {
      const session = new Session(this, socket);
      this.#sessions.add(session);
      socket.on("close", () => this.#sessions.delete(session));
    });
  }

  get #tagFile(): string {
    return join(this.home.state, "daemon.tag");
  }

  get #changing(): boolean {
    return this.#sessions.values().some(({ changing }) => changing);
  }

  async start(): Promise<void> {
    // One agent's fault must not cost the others their turns.
    for (const event of ["uncaughtException", "unhandledRejection"]) {
      process.on(event, (error) => log(`${event}: ${error?.stack ?? error}`));
    }
    for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => void this.#leave("signalled"));
    this.#watchdog = await Watchdog.start(this.#tagFile);
    removeStaleSockets(this.home);
    await this.supervisor.recover().catch((error) => Promise.reject(explained(error, this.supervisor.store.file)));
    await this.#listener.open();
    log(`deleg8 ${release.version} started as process ${process.pid}, with watchdog ${this.#watchdog.shell.pid}`);
    void this.supervisor.changes.until(() => this.#review());
  }

  status(): DaemonStatus {
    const { agents } = this.supervisor;
    return {
      pid: process.pid,
      version: release.version,
      home: this.home.root,
      running: agents.filter(({ run }) => run).length,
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
    setImmediate(() => void this.#leave("stopped"));
  }

  /** A client has said which release it is. A newer one takes over once the running turns have ended. */
  meet(other: Release): void {
    if (Bun.semver.order(other.version, (this.#successor ?? release).version) <= 0) return;
    this.#successor = other;
    log(`handing over to ${other.version}`);
    this.supervisor.closeQueue(`deleg8 ${other.version} to take over, once the running turns end`);
  }

  /** Called whenever an agent changes or a call starts or ends. Never true, so that it goes on being called. */
  #review(): false {
    if (!this.leaving) this.#watchdog?.hold(this.supervisor.launches(true));
    const idle = !this.supervisor.needed && !this.#sessions.values().some(({ calls }) => calls.size);
    this.#linger.set(idle ? Date.now() + LINGER_MS : undefined);
    this.#tidy.set(Date.now() + QUIET_MS);
    const working = (): boolean =>
      this.supervisor.agents.some(({ run, turnsBlocked }) => run || turnsBlocked) || this.#changing;
    // A turn that has just ended gets its answer out first.
    if (this.#successor && !working()) setImmediate(() => working() || void this.#leave("done"));
    return false;
  }

  /** A signal may come from anything, such as a machine short of memory, so the watchdog carries on after one. */
  async #leave(why: "stopped" | "signalled" | "done"): Promise<void> {
    if (this.leaving) return;
    this.leaving = true;
    const successor = why === "done" ? this.#successor : undefined;
    if (why !== "signalled") this.#watchdog?.hold({});
    try {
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
    } catch (error) {
      log(`while leaving: ${messageOf(error)}`);
    }
    process.exit(0);
  }
}
