/** What a tool call would do, in terms that are the same for every backend. Relative paths start at the agent's folder. */
export type Action =
  | { kind: "command"; command: string; cwd?: string }
  | { kind: "write"; paths: string[] }
  | { kind: "read"; paths: string[] }
  /** A tool of one of the user's MCP servers. What it does is unknown. `server` is absent where the name hides it. */
  | { kind: "foreign"; tool: string; server?: string };

export type Verdict =
  | { allowed: false; reason: string }
  | {
      allowed: true;
      /** Put before a command's own argv (`bash -c …`), this runs it sandboxed and marked. Empty for other actions. */
      wrapper: string[];
      /** Call at the tool's result: frees locks and makes repairs. Gives a note for the model, if there is one. */
      done(): Promise<string | undefined>;
    };

/** What may be written, as absolute real paths. Where paths nest, the deepest entry decides; all else is read-only. */
export interface WritePlan {
  writable: string[];
  readOnly: string[];
  /** Folders that may not be read either. */
  hidden: string[];
}

/**
 * How far one plan reaches. A backend that can rewrite commands gets a fresh plan for each, as a verdict's wrapper.
 * One that cannot applies a single plan to the whole conversation.
 */
export type Confinement = "command" | "conversation";

/** One agent's rules, as a backend sees them. */
export interface Gate {
  /** May wait for a lock; `signal` gives up the wait. Outside a turn everything is refused. Never rejects. */
  admit(action: Action, signal?: AbortSignal): Promise<Verdict>;
  /** Refuses a tool that cannot be gated, and records that as a violation. Gives the reason for the model. */
  refuse(reason: string): string;
  /** The plan for a whole conversation, or nothing when it is not to be confined (`full-access`, or no OS sandbox). */
  plan(): Promise<WritePlan | undefined>;
}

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
}
