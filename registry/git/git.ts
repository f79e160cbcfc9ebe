import { systemPath } from "../processes/path.ts";
import { tagged } from "../processes/tags.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { toText } from "./byte-paths.ts";

const LONGEST_OUTPUT = 64 * 2 ** 20;
/** The caller's other GIT_ variables point at some repository, index or program, which need not be the project's. */
const HARMLESS = /^GIT_(CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)|EXEC_PATH)$/;
const SETTINGS = [
  "core.hooksPath=/dev/null",
  "core.fsmonitor=false",
  "core.splitIndex=false",
  "core.sparseCheckout=false",
  "core.safecrlf=false",
  "core.logAllRefUpdates=false",
].flatMap((setting) => ["-c", setting]);

/** A partial clone would ask its remote for each object that it lacks. */
const OFFLINE = { GIT_NO_LAZY_FETCH: "1" };

interface GitOptions {
  input?: string;
  env?: Env;
  /** Exit codes that are answers, not failures. */
  answers?: number[];
  /** A new file that takes the output, which may then be of any size. */
  into?: string;
  /** Ends git. */
  signal?: AbortSignal;
}

/** Input and output are bytes, one to a character, because file names and contents need not be UTF-8. */
export type Git = (args: string[], options?: GitOptions) => Promise<string>;

/** Runs git in `cwd`, with none of the repository's hooks. `variables` choose the repository, tree and index. */
export function gitIn(cwd: string, caller: Env, variables: Env = {}): Git {
  return async (args, { input, env, answers = [], into, signal } = {}) => {
    const inherited = Object.entries(caller).filter(([name]) => !name.startsWith("GIT_") || HARMLESS.test(name));
    let child: Bun.Subprocess<Buffer | "ignore", Bun.BunFile | "pipe", "pipe">;
    try {
      child = Bun.spawn(["git", ...SETTINGS, ...args], {
        cwd,
        env: {
          ...Object.fromEntries(inherited),
          PATH: systemPath(caller),
          ...tagged(),
          ...OFFLINE,
          ...variables,
          ...env,
        },
        stdio: [input ? Buffer.from(input, "latin1") : "ignore", into ? Bun.file(into) : "pipe", "pipe"],
        maxBuffer: LONGEST_OUTPUT,
        signal,
      });
    } catch (error) {
      throw new Refusal("git_failed", `Could not run git in ${cwd}: ${messageOf(error)}. Check that both exist.`, cwd);
    }
    const [output, errors, code] = await Promise.all([
      new Response(into ? "" : (child.stdout as ReadableStream)).arrayBuffer(),
      child.stderr.text(),
      child.exited,
    ]);
    if (output.byteLength >= LONGEST_OUTPUT) {
      throw new Refusal(
        "past_limit",
        `git ${args[0]} gave over 64 MB in ${cwd}. Add generated files to .gitignore.`,
        cwd,
      );
    }
    if (code !== 0 && !answers.includes(code)) {
      throw new Refusal("git_failed", `git ${args[0]} failed in ${cwd}: ${errors.trim().slice(-1000)}`, cwd);
    }
    return Buffer.from(output).toString("latin1");
  };
}

/** Reads what git prints under `-z`. */
export function records(output: string): string[] {
  return output.split("\0").slice(0, -1);
}

/** The same, as text. */
export function textRecords(output: string): string[] {
  return records(toText(output));
}

/** Writes what git reads under `-z`. */
export function asRecords(items: string[]): string {
  return items.map((item) => `${item}\0`).join("");
}
