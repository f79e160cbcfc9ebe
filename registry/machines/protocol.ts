import { z } from "zod";
import type { Config } from "../schemas/config.ts";
import type { Prompt } from "../schemas/conversation.ts";
import type { Env } from "../schemas/home.ts";
import { check, diagnosis, doubt, outcome, problem, task } from "../schemas/results.ts";
import type { Spec, Spent, TurnRecord } from "../store/records.ts";

// What this daemon asks of the relay on another machine, and what comes back. Each request may be repeated.

/** Content travels in pieces of this size, so that other messages get through between them. */
export const PIECE: number = 2 ** 20;
export const PING_MS = 10_000;
/** After this long without a word, each end takes the connection for cut. */
export const SILENCE_MS = 60_000;

/** An agent on another machine. */
export interface Address {
  /** Agents of one project share its stored content and its locks there. */
  project: string;
  key: string;
}

/** A list of files, as the ids of its parts. A part holds records for `git update-index --index-info`. */
export type FileList = string[];

export interface Placing extends Address {
  /** What the agents that it comes after started from. */
  before: FileList;
  /** All but the agent's own work. */
  head: FileList;
  files: FileList;
}

export interface Order extends Address, Pick<TurnRecord, "prompt" | "allow" | "timeout_ms"> {
  id: string;
  /** Its `budget` is what the agent may spend there. */
  spec: Spec;
  /** The part of the config that holds for turns there. */
  limits: Config;
  spent: Spent;
  /** The variables of `send_env`. */
  env: Env;
  /** The user's home and the agent's worktree here, so that the paths in its rules can be translated. */
  origin: { home: string; worktree: string };
  /** Whether to bring the conversation back at the turn's end. */
  saveConversation: boolean;
  /** The conversation that `spec.from` names, as it came from another pod. */
  conversation?: string;
  /** The last frame that is here. */
  since: number;
  /** The last turn whose files are here, and a digest of what it had changed by then. */
  fetched?: { turn: number; digest: string };
}

export interface Following extends Pick<Order, "key" | "id" | "since" | "fetched"> {
  /** The last update, without its frames. */
  shown?: Update;
}

const strings = z.array(z.string());
const text = z.string().optional();
const choice = z.object({ model: text, effort: text });
const backendChoice = z.object({ backend: z.string(), choice });
const amount = z.number().min(0);
const spent = z.object({
  input: amount,
  output: amount,
  cached: amount,
  usd: amount,
  estimated: amount,
  unpriced: amount,
});

/** How a turn stands, with the frames since the last update. A field of a record travels once it is named here. */
export const update = z.object({
  frames: z.array(z.looseObject({ seq: z.int(), type: z.string(), text, output: text })),
  delivered: z.boolean(),
  activity: z.string(),
  stalled: z.boolean(),
  agent: z.object({
    session: text,
    model: text,
    hasReplied: z.boolean(),
    tasks: z.array(task),
    doubts: z.array(doubt).optional(),
    spent,
  }),
  spec: backendChoice.extend({ fallback: z.array(backendChoice).optional() }),
  result: z.object({
    text: z.string(),
    question: text,
    data: z.unknown().optional(),
    redacted: z.literal(true).optional(),
    resumed: z.int().optional(),
    fallback: text,
    messages: strings,
    violations: z.array(problem),
    checks: z.array(check),
    doubts: z.array(doubt).optional(),
    warning: text,
  }),
  ending: z.object({ outcome, error: text, problem: problem.omit({ cause: true }).optional() }).optional(),
});

const changedFile = z.object({
  path: z.string(),
  /** As git has them. Empty for a file that is gone. */
  mode: z.enum(["", "100644", "100755", "120000"]),
  size: z.int().min(0),
  /** A small file comes at once. */
  base64: text,
  author: z.enum(["known", "inferred", "unattributed", "build"]),
  tool: z.boolean().optional(),
});

/** `null` if the machine no longer has the agent's files. */
const turnEnd = update
  .extend({
    ending: update.shape.ending.unwrap(),
    files: z.array(changedFile),
    conversation: text,
    fetched: z.object({ turn: z.int(), digest: z.string() }),
  })
  .nullable();

export type Update = z.infer<typeof update>;
export type ChangedFile = z.infer<typeof changedFile>;
export type TurnEnding = NonNullable<z.infer<typeof turnEnd>>;

/** What the daemon there gives the relay, which adds the files' content. */
export type HostedUpdate = Update & Partial<Pick<TurnEnding, "fetched">> & { written?: Written[] };
export type Written = Pick<ChangedFile, "path" | "author" | "tool">;

export interface Requests {
  /** Gives the agents that are there. A pod stays for `idleMs` once it is not used, and `keepMs` with unfetched work. */
  hello: { idleMs: number; keepMs: number };
  ping: object;
  /** Gives the ids of the content that is lacking. With none, the files are in place. */
  place: Placing;
  /** A piece of a stream for `git fast-import`, compressed. An empty one ends it. */
  put: Address & { at: number; base64: string };
  /** Starts a turn or joins it, sends `update`s, and answers at its end. */
  turn: Order;
  /** What its programs have written since the last turn's files were fetched. */
  late: Address & Pick<Order, "fetched">;
  read: Address & { path: string; at: number };
  fetched: Address & { id: string };
  steer: Address & { id: string; prompt: Prompt };
  stop: Address & { id: string; ending: TurnEnding["ending"] };
  budget: Address & Pick<Spec, "budget">;
  remove: Address;
  doctor: { env: Env };
  uninstall: object;
}

/** The other requests give nothing back. */
export const answers = {
  hello: z.array(z.object({ project: z.string(), key: z.string() })),
  place: strings,
  turn: turnEnd,
  late: z.array(changedFile),
  read: z.string(),
  steer: z.object({ taken: z.boolean() }),
  doctor: diagnosis,
};

export type Answer<Method> = Method extends keyof typeof answers ? z.infer<(typeof answers)[Method]> : unknown;
