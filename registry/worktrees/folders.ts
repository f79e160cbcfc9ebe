import { rm } from "node:fs/promises";
import { systemPath } from "../processes/path.ts";
import { tagged } from "../processes/tags.ts";

/** Runs one of the system's own file tools, which walk a large folder without holding up the daemon. */
export async function runFileTool(...argv: string[]): Promise<string> {
  const env = { PATH: systemPath({ PATH: "/usr/bin:/bin" }), ...tagged() };
  const child = Bun.spawn(argv, { env, stdio: ["ignore", "pipe", "pipe"] });
  const [output, errors, code] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  // The user's programs go on working meanwhile, and a container may have left files that they cannot read.
  const faults = errors
    .split("\n")
    .filter((line) => line && !/: (No such file or directory|Permission denied)$/.test(line));
  if (code !== 0 && (faults.length > 0 || !errors)) throw new Error(faults.join("\n").slice(-500));
  return output;
}

/** Copies as `cp` does, with modes and times. It clones where the disk can, and never makes a hard link to a source. */
export async function copyInto(sources: string[], to: string): Promise<void> {
  if (process.platform !== "darwin") await runFileTool("cp", "-a", "--reflink=auto", ...sources, to);
  // There, a clone fails across volumes.
  else await runFileTool("cp", "-Rpc", ...sources, to).catch(() => runFileTool("cp", "-Rpf", ...sources, to));
}

export async function removeFolder(folder: string): Promise<void> {
  const remove = (): Promise<void> => rm(folder, { recursive: true, force: true, maxRetries: 3 });
  await remove().catch(async () => {
    // Some tools, such as Go, make their folders read-only.
    await runFileTool("find", folder, "-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";").catch(
      () => {},
    );
    await remove();
  });
}
