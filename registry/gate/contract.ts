/** What a tool call would do, in terms that are the same for every backend. Relative paths start at the agent's folder. */
export type Action =
  | { kind: "command"; command: string; cwd?: string }
  | { kind: "write"; paths: string[] }
  | { kind: "read"; paths: string[] }
  /** One of the backend's own tools that search or fetch the web. `request` holds all its arguments. */
  | { kind: "web"; request: string }
  /**
   * A tool of one of the user's MCP servers or connectors. `server` is absent where the name hides it. `readOnly` is
   * what the server says of the tool, or a way to ask it.
   */
  | { kind: "foreign"; tool: string; server?: string; readOnly?: boolean | (() => Promise<boolean>); request?: string };

export type Verdict =
  | { allowed: false; reason: string }
  | {
      allowed: true;
      /** Put before a command's own argv (`bash -c …`), this runs it sandboxed, watched and tagged. Empty for other actions. */
      wrapper: string[];
      /** Call at the tool's result: frees locks, and ends its entries in the journal. Gives a note on refused writes for the model. */
      done(): Promise<string | undefined>;
    };

/**
 * What the sandbox goes round. A backend that can rewrite commands runs each behind its verdict's wrapper.
 * One that cannot is itself started behind `confine`, for the whole conversation.
 */
export type Confinement = "command" | "conversation";

/** What a confined backend must be able to write for itself, and what it must not. Absolute real paths. */
export interface BackendNeeds {
  writable: string[];
  readOnly: string[];
  /** The programs that it starts, and their files, in case they lie in the hidden part of the home. */
  programs?: string[];
  /** Its own login, which is hidden from other agents. */
  logins?: string[];
  /** Hosts of its provider that it may first need after a command has run, as to renew a login. */
  hosts?: string[];
  /** Variables with secrets that it has beside the caller's. */
  secrets?: string[];
  /** Whether it needs this secret variable itself. */
  usesVariable?(name: string): boolean;
}

/** One agent's rules, as a backend sees them. */
export interface Gate {
  /** May wait for a lock; `signal` gives up the wait. Outside a turn everything is refused. Never rejects. */
  admit(action: Action, signal?: AbortSignal): Promise<Verdict>;
  /** Refuses a tool that cannot be gated, and records that as a violation. Gives the reason for the model. */
  refuse(reason: string): string;
  /** Put before a backend's own argv, this runs the whole process as the agent's commands would run. */
  confine(needs: BackendNeeds): Promise<string[]>;
  /** Opens a folder among the backend's hidden files, in which it saves what this agent's model is told to read. */
  letRead(folder: string): void;
  /** False if a search that runs at the provider, and so passes no gate, must be turned off. */
  allowsWeb(): boolean;
  /** With `full-access`, a wrapper has no sandbox in it. */
  hasFullAccess(): boolean;
}
