import { join } from "node:path";
import { bunCommand } from "./bun.ts";
import { daemonMark } from "./marks.ts";

/**
 * Ends all that the daemon started once the daemon is gone, however it went. Until then the watchdog is a shell
 * blocked on a pipe, which costs next to nothing. Keep the result: collecting it would close the pipe.
 */
export function startWatchdog(): Bun.Subprocess {
  const sweep = bunCommand(join(import.meta.dir, "sweep.ts"), daemonMark);
  return Bun.spawn(["/bin/sh", "-c", 'read -r _; exec "$@"', "deleg8-watchdog", ...sweep], {
    cwd: "/",
    env: {},
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
}
