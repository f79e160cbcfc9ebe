import { join } from "node:path";

export const packageRoot: string = join(import.meta.dir, "..", "..");

/** The command line that runs one of deleg8's scripts without loading the current folder's `.env` or `bunfig.toml`. */
export function bunCommand(script: string, ...args: string[]): string[] {
  return [process.execPath, "--no-env-file", `--config=${join(packageRoot, "bunfig.toml")}`, script, ...args];
}
