import { messageOf, problemOf, Refusal } from "./refusal.ts";
import type { Env } from "./schemas/home.ts";
import type { Problem } from "./schemas/problems.ts";
import { linesOf, type NamedValue, secretPart, secretsInEnv } from "./secret-values.ts";

/** A search that takes longer leaves the value a secret. */
const SEARCH_MS = 10_000;
const SEALED = /\0secret ([^\0]+)\0/g;

interface Candidate {
  name: string;
  /** As it is, and as JSON writes it. */
  spellings: string[];
  /** The project's last commit when the value was first seen. */
  commit: string | undefined;
  /** Whether that commit holds it, which makes it no secret. Git is asked only once the value turns up in a text. */
  committed?: boolean;
}

/** The secrets of one project: those of its callers' environments and of its own files. */
export class Secrets {
  readonly #candidates = new Map<string, Candidate>();
  readonly #environments = new WeakSet<Env>();
  #commit: string | undefined;
  #path: string | undefined;

  constructor(private readonly root: string) {}

  /** Call as an agent starts, so that what it commits itself stays secret. */
  noteLastCommit(commit: string): void {
    this.#commit = commit;
    for (const candidate of this.#candidates.values()) candidate.commit ??= commit;
  }

  learn(found: NamedValue[]): void {
    for (const [name, value] of found.flatMap(linesOf)) {
      const spellings = [...new Set([value, JSON.stringify(value).slice(1, -1)])];
      this.#candidates.getOrInsert(value, { name, spellings, commit: this.#commit });
    }
  }

  learnEnv(env: Env): this {
    this.#path ??= env.PATH;
    if (!this.#environments.has(env)) this.learn(secretsInEnv(env));
    this.#environments.add(env);
    return this;
  }

  /** Whether a text holds one, also as it would be written in a URL. */
  occurIn(text: string): boolean {
    const holds = (value: string): boolean =>
      text.includes(value) || text.includes(encodeURIComponent(value.toWellFormed()));
    return this.#secretsWhere(holds).length > 0;
  }

  redact(text: string): string {
    return this.#secretsWhere((value) => text.includes(value))
      .flatMap(({ name, spellings }) => spellings.map((value): NamedValue => [name, value]))
      .sort(longestFirst)
      .reduce((rest, [name, value]) => rest.replaceAll(value, () => `[redacted ${name}]`), text);
  }

  /** Redacts each string in a JSON value. */
  redactAll<T>(value: T): T {
    if (typeof value === "string") return this.redact(value) as T;
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value)) return value.map((item) => this.redactAll(item)) as T;
    return Object.fromEntries(Object.entries(value).map((entry) => this.redactAll(entry))) as T;
  }

  /** How many characters at the end of a growing text may be the start of a secret, and so must be held back. */
  unfinishedIn(text: string): number {
    let longest = 0;
    for (const value of this.#candidates.values().flatMap(({ spellings }) => spellings)) {
      for (let length = Math.min(value.length - 1, text.length); length > longest; length--) {
        if (text[text.length - length] === value[0] && text.endsWith(value.slice(0, length))) longest = length;
      }
    }
    return longest;
  }

  /** Takes a caller's secrets out of a text that must be stored and used later, so that `unseal` can put them back. */
  seal(text: string, env: Env): string {
    this.learnEnv(env);
    return secretsInEnv(env)
      .filter(([, value]) => text.includes(value) && this.occurIn(value))
      .sort(longestFirst)
      .reduce((rest, [name, value]) => rest.replaceAll(value, () => `\0secret ${name}\0`), text);
  }

  #secretsWhere(occurs: (spelling: string) => boolean): Candidate[] {
    const found = [...this.#candidates].filter(([, { spellings, committed }]) => !committed && spellings.some(occurs));
    const unasked = found.filter(([, { committed }]) => committed === undefined);
    for (const [commit = "HEAD", group] of Map.groupBy(unasked, ([, { commit }]) => commit)) {
      const held = this.#heldBy(commit, new Map(group).keys().toArray());
      for (const [value, candidate] of group) candidate.committed = held.includes(value);
    }
    return found.flatMap(([, candidate]) => (candidate.committed ? [] : candidate));
  }

  /** Text is redacted as it streams, so this cannot be awaited. The values go by stdin, where `ps` cannot show them. */
  #heldBy(commit: string, values: string[]): string {
    try {
      return Bun.spawnSync(["git", "grep", "-FIoh", "--no-color", "-f", "-", commit], {
        cwd: this.root,
        env: { PATH: this.#path, GIT_NO_LAZY_FETCH: "1" },
        stdin: Buffer.from(values.join("\n")),
        timeout: SEARCH_MS,
      }).stdout.toString();
    } catch {
      return "";
    }
  }
}

const longestFirst = ([, a]: NamedValue, [, b]: NamedValue): number => b.length - a.length;

const projects = new Map<string, Secrets>();

/** `root` is the project's real path. */
export function secretsOf(root: string): Secrets {
  return projects.getOrInsertComputed(root, () => new Secrets(root));
}

/** For the log and for deleg8's own errors, which belong to no one project. Never for an agent's work or words. */
export function redactError(error: unknown): string {
  return projects.values().reduce((text, secrets) => secrets.redact(text), messageOf(error));
}

export function redactProblem(error: unknown): Problem {
  return projects.values().reduce((problem, secrets) => secrets.redactAll(problem), problemOf(error));
}

/** A secret that this environment lacks reads as its variable's name. */
export function unseal(text: string, env: Env): string {
  return text.replace(SEALED, (_, name) => secretPart(name, env[name] ?? "") || `$${name}`);
}

/** A command runs as it was given, or not at all. */
export function unsealCommand(command: string, env: Env): string {
  const missing = command.matchAll(SEALED).find(([, name = ""]) => !secretPart(name, env[name] ?? ""))?.[1];
  if (!missing) return unseal(command, env);
  const cause = `\`${unseal(command, {})}\` holds the value of ${missing}, which is not set now. Set it, and try again.`;
  throw new Refusal("secret", cause, missing);
}
