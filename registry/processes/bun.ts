import { join } from "node:path";

export const packageRoot: string = join(import.meta.dir, "..", "..");

/** Runs one of deleg8's scripts without loading the current folder's `.env`, `bunfig.toml` or `tsconfig.json`. */
export function bunCommand(script: string, ...args: string[]): string[] {
  const config = `--config=${join(packageRoot, "bunfig.toml")}`;
  return [process.execPath, "--no-env-file", config, "--tsconfig-override=/dev/null", script, ...args];
}
