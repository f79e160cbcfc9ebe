/** Each stable `code`, with what it means and the way out that all refusals of its kind have. */
export const CODES = {
  invalid_input: ["An argument is wrong, or does not go with another", "correct"],
  past_limit: ["Something is larger, or takes longer, than a limit allows", "correct"],
  no_agent: ["The project has no agent of that name", "correct"],
  name_taken: ["An agent or a batch already has that name", "correct"],
  id_taken: ["An earlier call with other input has that `id`", "correct"],
  is_batch: ["The name is a batch's, and one agent is needed", "correct"],
  removed: ["The agent has been removed, or is being removed", "correct"],
  busy: ["An agent is still at work", "wait"],
  unfinished: ["The agent has not completed its work", "wait"],
  outdated: ["Things have changed since the caller looked", "retry"],
  cancelled: ["The call or its turn was cancelled", "retry"],
  nothing_to_do: ["There is nothing to merge, undo, redo or review", "correct"],
  not_found: ["A file, folder, branch, expert or conversation is missing", "correct"],
  in_use: ["Another agent or program has that conversation, file or port", "wait"],
  over_budget: ["A budget is used up", "correct"],
  bad_settings: ["The config, an expert or a backend's settings cannot be used", "repair"],
  untrusted: ["The repository's own settings would run or loosen something", "ask_user"],
  user_only: ["Only the user may decide that", "ask_user"],
  no_backend: ["The backend is unknown, or not installed", "repair"],
  no_model: ["The model or its effort is unknown, ambiguous or unpriced", "correct"],
  unsupported: ["The backend cannot do that", "correct"],
  backend_failed: ["The backend did not start, or answered with an error", "repair"],
  no_gate: ["The backend would run without deleg8's rules", "repair"],
  machine_failed: ["Another machine cannot be reached or used", "repair"],
  no_repository: ["That needs a git repository", "repair"],
  git_failed: ["Git could not do its part", "repair"],
  forge_failed: ["GitHub, Gitea or Forgejo refused, or you have no login there", "repair"],
  setup_failed: ["A worktree could not be made ready", "repair"],
  conflict: ["The work conflicts with other changes to the same files", "repair"],
  other_branch: ["The checkout is not on the branch that is needed", "repair"],
  check_failed: ["`verify` fails, or cannot run, on what would be delivered", "repair"],
  loop: ["The model kept repeating the same calls, with the same results", "send"],
  doubted: ["There are doubts about the check that the work passed", "ask_user"],
  rejected: ["A review asks for changes to the work", "ask_user"],
  unattributed: ["Someone else may have written some of the files", "ask_user"],
  disk: ["A file or the store cannot be read or written", "repair"],
  no_daemon: ["The daemon is not running, or cannot start", "retry"],
  from_agent: ["An agent may not manage agents", "ask_user"],
  internal: ["A fault in deleg8; `deleg8 daemon logs` has the details", "retry"],

  failed: ["The turn failed; `error` has the provider's or the check's words", "send"],
  aborted: ["The turn was stopped", "send"],
  timed_out: ["The turn ran past `timeout_ms`, or fell silent", "send"],
  interrupted: ["A crash or a shutdown cut the turn", "send"],

  denied_command: ["The denylist, or the level of `sandbox`, forbids a command", "ask_user"],
  denied_write: ["A write is outside `own`, or outside what agents may write", "ask_user"],
  denied_read: ["A file is hidden from agents", "ask_user"],
  denied_host: ["A host may not be reached", "ask_user"],
  denied_socket: ["A socket acts for the user", "ask_user"],
  denied_signal: ["A process is not the agent's own", "ask_user"],
  denied_tool: ["A tool is not read-only, or cannot be judged", "ask_user"],
  secret: ["A secret would have left the machine", "correct"],
  locked: ["Another agent holds the lock", "wait"],
  set_aside: ["New files outside `own` were moved out of the tree", "ask_user"],
  not_recorded: ["A write could not be kept for `undo`", "repair"],
  refused: ["More of the same, or a violation from before there were codes", "ask_user"],
} as const satisfies Record<string, [meaning: string, wayOut: WayOut["action"]]>;

export type Code = keyof typeof CODES;

/**
 * What a caller can do about a refusal. The first five happen outside deleg8, and the cause says how. The others are
 * calls, which each front end words in its own terms. `value` is the entry for `allow`.
 */
export const ACTIONS = [
  ...["correct", "repair", "ask_user", "wait", "retry"],
  ...["send", "sync", "stop_turn", "raise_budget", "name_files", "allow"],
] as const;

export interface WayOut {
  action: (typeof ACTIONS)[number];
  value?: string;
}

/** A refusal or a violation, as data. */
export interface Problem {
  code: Code;
  /** What is wrong, in words that name no tool and no button. */
  cause: string;
  /** Exactly what it is about: a name, a field, a path, a command or a host, or a list of files. */
  subject?: string | string[];
  ways_out: WayOut[];
}

const FOR_TOOLS: Partial<Record<WayOut["action"], string>> = {
  send: "Use send to go on.",
  sync: "Send the agent a message with sync: true, and then try again.",
  stop_turn: "Wait for it, or end its turn with stop (remove: false), and then try again.",
  raise_budget: "Raise it with send's budget, and give a message to go on.",
  name_files: "Or name the other files in files.",
  allow: "send with allow can let it through.",
};

/** A cause and its ways out in one text. `words` has a front end's sentence for each action that it offers. */
export function worded({ cause, ways_out = [] }: { cause: string; ways_out?: WayOut[] }, words = FOR_TOOLS): string {
  const advice = [...new Set(ways_out.flatMap(({ action }) => words[action] ?? []))].join(" ");
  // A cause of several lines ends in a program's output.
  return advice ? `${cause.trimEnd()}${cause.includes("\n") ? "\n" : " "}${advice}` : cause;
}
