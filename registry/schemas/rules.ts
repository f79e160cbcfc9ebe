/** What an agent may do. Stored with its record. */
export interface Rules {
  sandbox: "read-only" | "workspace-write" | "full-access";
  /** Globs from the agent's folder. Absent, the whole working tree. */
  own?: string[];
  denylist: string[];
  exclusive: { pattern: string; wait: boolean }[];
  /** More absolute paths that may be written, from the config. */
  writable: string[];
  /** The foreign tools, by name or server, that a read-only agent or one with `own` may use. `*` matches any text. */
  allowTools: string[];
  /** `false` has commands' writes found by comparing the tree, also where the watcher would work. */
  watcher?: boolean;
}
