import { basename } from "node:path";
import { log } from "../log.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { atMost } from "../waiting.ts";
import { endTagged, findable, newTag, tagged } from "./tags.ts";

const KEPT_STDERR = 2000;
const LAST_WORDS_MS = 50;
const GRACE_MS = 1000;

export interface Child {
  readonly pid: number;
  readonly stdout: ReadableStream<Uint8Array>;
  write(data: string | Uint8Array): void;
  /** Resolves when the process has exited, with a sentence that says how, and its last words on stderr. */
  readonly exited: Promise<string>;
  /** Ends the process and all that it started. */
  end(): Promise<void>;
}

/** The one place where a backend's process starts. */
export function startProcess(argv: string[], cwd: string, env: Env): Child {
  const name = basename(argv[0] ?? "");
  const tag = newTag();
  let child: Bun.Subprocess<"pipe", "pipe", "pipe">;
  try {
    child = Bun.spawn([...findable(tag), ...argv], {
      cwd,
      env: { ...env, ...tagged(tag) },
      stdio: ["pipe", "pipe", "pipe"],
      detached: true,
    });
  } catch (error) {
    throw new Refusal(
      "backend_failed",
      `Could not start ${argv[0]} in ${cwd}: ${messageOf(error)}. Run \`deleg8 doctor\`.`,
      argv[0],
    );
  }

  let lastWords = "";
  const drained = (async (): Promise<void> => {
    for await (const coloured of child.stderr.pipeThrough(new TextDecoderStream())) {
      const text = Bun.stripANSI(coloured);
      lastWords = (lastWords + text).slice(-KEPT_STDERR);
      log(`${name} ${child.pid}: ${text}`);
    }
  })();
  const swept = child.exited.then(() => endTagged(tag));
  const exited = child.exited.then(async (code) => {
    // A child of the process can hold stderr open.
    await atMost(LAST_WORDS_MS, drained);
    const how = child.signalCode ? `was killed by ${child.signalCode}` : `exited with code ${code}`;
    // SIGKILL leaves no time to speak, so what was said earlier would pass for the cause.
    return [`${name} ${how}`, child.signalCode !== "SIGKILL" && lastWords.trim()].filter(Boolean).join(": ");
  });

  return {
    pid: child.pid,
    stdout: child.stdout,
    exited,
    write(data: string | Uint8Array): void {
      // A broken pipe means that the process is gone, which `exited` reports.
      Promise.try(() => Promise.all([child.stdin.write(data), child.stdin.flush()])).catch(() => {});
    },
    async end(): Promise<void> {
      child.kill("SIGTERM");
      using _overdue = setTimeout(() => child.kill("SIGKILL"), GRACE_MS);
      await swept;
    },
  };
}
