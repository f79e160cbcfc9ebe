import { z } from "zod";

const items = z.array(z.string().trim().min(1, "must not be empty").max(4096)).max(200, "may have 200 items at most");

export const network = z
  .union([z.enum(["open", "off"]), items], { error: "expected a list of hosts, open or off" })
  .describe("More hosts that commands may reach, beside loopback and the project's registries; or open, or off");

export const allow = items.describe("Exact commands, paths, hosts or tools to let through for this turn");

export const readable = items.describe("More folders of the home that it may read. Never credentials");

/** The config's keys for what commands can reach. `network` is an option of `spawn`, and so a key already. */
export const reachKeys = {
  hidden: items.describe("More files and folders that agents may not read"),
  readable: items.describe(
    "More files and folders of your home that agents may read. A credential opens only if it is named itself",
  ),
  pass_env: items.describe("Variables with secret names that commands get after all. `*` matches any text"),
};

/** What `send` lets through for one turn, sorted by `checkAllow`. */
export interface Allowed {
  commands: string[];
  /** Absolute and real. */
  paths: string[];
  hosts: string[];
  tools: string[];
  /** The user's own patterns, which refuse a command all the same. */
  denylist: string[];
}

/** What an agent may do. Stored with its record. A field that is absent has its safe default. */
export interface Rules {
  sandbox: "read-only" | "workspace-write" | "full-access";
  /** Globs from the agent's folder. Absent, the whole working tree. */
  own?: string[];
  denylist: string[];
  exclusive: { pattern: string; wait: boolean }[];
  /** More absolute paths that may be written, from the config. */
  writable: string[];
  /** The MCP tools, by name or server, that may be used though they are not marked read-only. `*` matches any text. */
  allowTools: string[];
  /** `false` has commands' writes found by comparing the tree, also where the watcher would work. */
  watcher?: boolean;
  /** Its tree is a copy made for another machine, with a repository that is its own, as a worktree's is. */
  ownRepository?: boolean;
  network?: z.infer<typeof network>;
  /** More absolute paths that may not be read. */
  hidden?: string[];
  /** Absolute paths that may be read, from the config. One that names a credential opens it. */
  readable?: string[];
  /** The same from `spawn`, which opens no credential. */
  alsoReadable?: string[];
  /** Variables with secret names that commands get. `*` matches any text. */
  passEnv?: string[];
}
