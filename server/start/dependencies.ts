import { copyFileSync, existsSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { dependencies } from "../../package.json";
import { packageRoot } from "../../registry/processes/bun.ts";
import { messageOf, Refusal } from "../../registry/refusal.ts";

/** A package manager may have put it in a folder further up. */
function installedVersion(name: string, folder: string): string | undefined {
  const file = join(folder, "node_modules", name, "package.json");
  if (existsSync(file)) return JSON.parse(readFileSync(file, "utf8")).version;
  return folder === dirname(folder) ? undefined : installedVersion(name, dirname(folder));
}

function areInstalled(): boolean {
  return Object.entries(dependencies).every(([name, version]) => installedVersion(name, packageRoot) === version);
}

/** Installs aside and then renames, so that neither a second window nor a kill can leave half a node_modules. */
function install(): void {
  const modules = join(packageRoot, "node_modules");
  const outdated = existsSync(modules);
  const aside = mkdtempSync(join(packageRoot, ".install-"));
  try {
    writeFileSync(join(aside, ".gitignore"), "*\n");
    for (const file of ["package.json", "bun.lock"]) copyFileSync(join(packageRoot, file), join(aside, file));
    const command = [process.execPath, "install", "--production", "--frozen-lockfile", "--ignore-scripts"];
    const { success, stderr } = Bun.spawnSync(command, { cwd: aside, stdin: "ignore" });
    if (!success) throw new Error(stderr.toString().trim().slice(-500));
    if (outdated && !areInstalled() && existsSync(modules)) renameSync(modules, join(aside, "outdated"));
    renameSync(join(aside, "node_modules"), modules);
  } finally {
    rmSync(aside, { recursive: true, force: true });
  }
}

/** A clone, or a plugin from a local marketplace, comes without its dependencies; after a `git pull` they may be old. */
export function requireDependencies(): void {
  if (areInstalled()) return;
  try {
    install();
  } catch (error) {
    // The rename fails when another window has been quicker.
    if (!areInstalled()) {
      throw new Refusal(
        "no_daemon",
        `deleg8 could not install its dependencies: ${messageOf(error)}\nRun \`bun install\` in ${packageRoot}.`,
      );
    }
  }
  // Bun remembers which folders were missing, so it starts again, under the same pid.
  process.execve?.(process.execPath, [process.execPath, ...process.execArgv, ...process.argv.slice(1)], process.env);
}
