import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { log } from "../log.ts";
import { messageOf } from "../refusal.ts";
import { bunCommand } from "./bun.ts";
import { daemonTag, endTagged, TAG_PREFIX } from "./tags.ts";

/**
 * Ends all that the daemon started once the daemon is gone, however it went. Until then the watchdog is a shell
 * blocked on a pipe, which costs next to nothing. Keep the result: collecting it would close the pipe.
 *
 * The last daemon's watchdog may have been killed with it, or not be done yet, so its tag is kept in `tagFile`.
 */
export async function startWatchdog(tagFile: string): Promise<Bun.Subprocess> {
  const last = await readFile(tagFile, "utf8").catch(() => "");
  if (last.startsWith(TAG_PREFIX)) await endTagged(last);
  await writeFile(tagFile, daemonTag, { mode: 0o600 }).catch((error) => log(messageOf(error)));
  const sweep = bunCommand(join(import.meta.dir, "sweep.ts"), daemonTag);
  return Bun.spawn(["/bin/sh", "-c", 'read -r _; exec "$@"', "deleg8-watchdog", ...sweep], {
    cwd: "/",
    env: {},
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
}
