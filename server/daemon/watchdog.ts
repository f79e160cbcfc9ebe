import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { OpenLaunches } from "../../registry/agents/launches.ts";
import { log } from "../../registry/log.ts";
import { bunCommand } from "../../registry/processes/bun.ts";
import { daemonTag, endTagged, TAG_PREFIX } from "../../registry/processes/tags.ts";
import { messageOf } from "../../registry/refusal.ts";

/** Keeps the last launches and the last state that it was sent. `printf` is built in, so they are in no argv or file. */
const SCRIPT = `while read -r line; do case $line in "{"*) held=$line;; *) state=$line;; esac; done
[ "$state" = working ] || held=
printf %s "$held" | "$@"`;

/**
 * Outlives the daemon, however that ends: it ends all that the daemon started and, if turns were open, starts the
 * next daemon for them. Until then it is a shell blocked on a pipe, which costs next to nothing.
 */
export class Watchdog {
  #held: OpenLaunches = {};
  #working = false;

  /** The last daemon's watchdog may have been killed with it, or not be done yet, so its tag is kept in `tagFile`. */
  static async start(tagFile: string): Promise<Watchdog> {
    const last = await readFile(tagFile, "utf8").catch(() => "");
    if (last.startsWith(TAG_PREFIX)) await endTagged(last);
    await writeFile(tagFile, daemonTag, { mode: 0o600 }).catch((error) => log(messageOf(error)));
    const then = bunCommand(join(import.meta.dir, "after-crash.ts"), daemonTag);
    return new Watchdog(
      Bun.spawn(["/bin/sh", "-c", SCRIPT, "deleg8-watchdog", ...then], {
        cwd: "/",
        stdio: ["pipe", "ignore", "ignore"],
        detached: true,
      }),
    );
  }

  private constructor(readonly shell: Bun.Subprocess<"pipe", "ignore", "ignore">) {}

  /** A shell reads a byte at a time, so launches are sent only when there is a new one. */
  hold(launches: OpenLaunches): void {
    const entries = Object.entries(launches);
    if (entries.some(([label, { key }]) => this.#held[label]?.key !== key)) {
      this.#held = launches;
      this.#send(JSON.stringify(launches));
    }
    if (this.#working === entries.length > 0) return;
    this.#working = !this.#working;
    this.#send(this.#working ? "working" : "resting");
  }

  #send(line: string): void {
    const { stdin } = this.shell;
    Promise.try(() => Promise.all([stdin.write(`${line}\n`), stdin.flush()])).catch((error) =>
      log(`the watchdog is gone: ${messageOf(error)}`),
    );
  }
}
