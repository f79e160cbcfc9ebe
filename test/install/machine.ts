import { cpSync, existsSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { packageRoot } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";
import { TRAPS } from "./main-job.ts";

const NOT_IN_A_CLONE = /^(\.git|\.bun|node_modules|\.install-.*)$/;
const NETWORK = /^(npm_config_(registry|cafile)|BUN_CONFIG_REGISTRY|NODE_EXTRA_CA_CERTS|SSL_CERT_.*|.*_proxy)$/i;

export async function run({ env, project }, command, { cwd = project, env: more } = {}) {
  const child = Bun.spawn(command, { cwd, env: { ...env, ...more }, stdio: ["ignore", "pipe", "pipe"] });
  const [stdout, stderr, code] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  if (code !== 0) throw new Error(`${command.join(" ")} exited with ${code}: ${stdout}${stderr}`);
  return stdout;
}

/** A world whose project is full of traps, and whose clean home reaches packages as this machine does. */
export async function newMachine(options) {
  const world = await startWorld({ files: TRAPS, ...options });
  const { env } = world;
  Object.assign(env, Object.fromEntries(Object.entries(process.env).filter(([name]) => NETWORK.test(name))), {
    BUN_INSTALL_CACHE_DIR: process.env.BUN_INSTALL_CACHE_DIR ?? join(homedir(), ".bun", "install", "cache"),
    npm_config_cache: process.env.npm_config_cache ?? join(homedir(), ".npm"),
    CLAUDE_CODE_TMPDIR: world.root,
    npm_config_prefer_offline: "true",
    npm_config_prefix: join(env.HOME, ".npm-global"),
  });
  if (existsSync(join(homedir(), ".npmrc"))) symlinkSync(join(homedir(), ".npmrc"), join(env.HOME, ".npmrc"));
  return world;
}

/** The checkout's present files, as a repository of their own with nothing installed. */
export function freshClone(world, name = "clone") {
  const clone = join(world.root, name);
  cpSync(packageRoot, clone, { recursive: true, filter: (path) => !NOT_IN_A_CLONE.test(basename(path)) });
  for (const args of [
    ["init", "-q", "-b", "main"],
    ["add", "-A"],
    ["commit", "-qm", "Release"],
  ]) {
    world.git("-C", clone, ...args);
  }
  return clone;
}
