import { rm } from "node:fs/promises";
import { systemPath } from "../processes/path.ts";
import { tagged } from "../processes/tags.ts";

/** Runs one of the system's own file tools, which walk a large folder without holding up the daemon. */
export async function system(...argv: string[]): Promise<string> {
  const env = { PATH: systemPath({ PATH: "/usr/bin:/bin" }), ...tagged() };
  const child = Bun.spawn(argv, { env, stdio: ["ignore", "pipe", "pipe"] });
  const [output, errors, code] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  if (code !== 0) throw new Error(errors.trim().slice(-500));
  return output;
}

export async function removeFolder(folder: string): Promise<void> {
  const remove = (): Promise<void> => rm(folder, { recursive: true, force: true, maxRetries: 3 });
  await remove().catch(async () => {
    // Some tools, such as Go, make their folders read-only.
    await system("find", folder, "-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";").catch(
      () => {},
    );
    await remove();
  });
}
