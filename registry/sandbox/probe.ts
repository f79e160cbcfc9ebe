import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { inBackground } from "../background.ts";
import { systemPath } from "../processes/path.ts";
import { messageOf } from "../refusal.ts";
import type { Env, Home } from "../schemas/home.ts";
import type { Rules } from "../schemas/rules.ts";
import { bubblewrapArguments, bubblewrapStarts } from "./bubblewrap.ts";
import type { WritePlan } from "./plan.ts";
import { SEATBELT, seatbeltArguments } from "./seatbelt.ts";

/** What a real, refused write has shown to work on this machine. */
export interface ProbeResult {
  /** The start of the OS sandbox's command line. */
  sandbox?: string[];
  /** Why there is no OS sandbox, and how to get one. */
  sandboxProblem?: string;
  watcher: boolean;
  /** Why there is no watcher, on a system that could have one. */
  watcherProblem?: string;
}

/** Whether the OS sandbox and the watcher apply to one agent's commands. */
export interface Enforcement extends Pick<ProbeResult, "sandbox" | "watcher"> {
  /** What its rules ask for and this machine cannot do. */
  warning?: string;
}

const PROBE_MS = 20_000;
/** A user who follows the advice should not have to restart the daemon. */
const FAILURE_KEPT_MS = 60_000;
const NOTHING_WRITABLE: WritePlan = { writable: [], readOnly: [], hidden: [] };

const probes = new Map<string, { result: Promise<ProbeResult>; expires: number }>();

/** Put before a program's argv, this runs it and all that it starts under the plan. */
export function sandboxWrapper({ sandbox, watcher }: Enforcement, plan: WritePlan): string[] {
  if (!sandbox) return [];
  return [...sandbox, ...(sandbox[0] === SEATBELT ? seatbeltArguments(plan) : bubblewrapArguments(plan, watcher))];
}

/** Runs a script behind `wrapper`. Gives what went wrong, if it fails. */
export async function tryScript(
  wrapper: string[],
  script: string[],
  cwd = "/",
  env: Env = {},
): Promise<string | undefined> {
  const argv = [...wrapper, "/bin/sh", "-c", ...script];
  try {
    const child = Bun.spawn(argv, { cwd, env, stdio: ["ignore", "ignore", "pipe"], timeout: PROBE_MS });
    const [words, code] = await Promise.all([child.stderr.text(), child.exited]);
    return code === 0 ? undefined : words.trim().slice(0, 200) || `${argv[0]} exited with code ${code}`;
  } catch (error) {
    return messageOf(error);
  }
}

/** Has a shell behind `wrapper` try to make a file in `folder`. Gives what went wrong, unless that was refused. */
async function tryWrite(wrapper: string[], folder: string): Promise<string | undefined> {
  const file = join(folder, `probe-${crypto.randomUUID()}`);
  const failure = await tryScript(wrapper, ['true 2>/dev/null >"$0"; true', file]);
  const wentThrough = existsSync(file);
  rmSync(file, { force: true });
  return failure ?? (wentThrough ? "a write that it should have refused went through" : undefined);
}

async function probeSandbox(home: Home, PATH: string): Promise<Pick<ProbeResult, "sandbox" | "sandboxProblem">> {
  const isMac = process.platform === "darwin";
  const bwrap = isMac ? undefined : Bun.which("bwrap", { PATH });
  if (!isMac && !bwrap) return { sandboxProblem: "bwrap was not found. Install the `bubblewrap` package" };
  let failure: string | undefined;
  for (const sandbox of bwrap ? bubblewrapStarts(bwrap) : [[SEATBELT]]) {
    failure = await tryWrite(sandboxWrapper({ sandbox, watcher: true }, NOTHING_WRITABLE), home.state);
    if (!failure) return { sandbox };
  }
  const advice = isMac
    ? "Start the daemon outside any other sandbox"
    : "Let bwrap make user namespaces: on Ubuntu 24.04 and later, give it an AppArmor profile";
  return { sandboxProblem: `${failure}. ${advice}` };
}

async function probeWatcher(home: Home, sandbox: string[] | undefined): Promise<string | undefined> {
  if (!["x64", "arm64"].includes(process.arch)) return `it does not know the system calls of ${process.arch}`;
  const [{ Watch }, { ERRNO }] = await Promise.all([import("./watcher.ts"), import("./linux.ts")]);
  let problem: string | undefined = "the write was not seen";
  const watch = new Watch(home, {
    async judge(call): Promise<number> {
      problem =
        "act" in call && call.act === "open" ? undefined : "this system does not let it read a command's memory";
      return ERRNO.EACCES;
    },
    idle(): void {},
    lost(why): void {
      problem = why;
    },
  });
  // The sandbox leaves the folder writable, so that only the watcher can have refused.
  const around = sandboxWrapper({ sandbox, watcher: true }, { ...NOTHING_WRITABLE, writable: [home.state] });
  return (await tryWrite([...around, ...watch.launcher("writes")], home.state).finally(() => watch.close())) ?? problem;
}

export async function probeMachine(home: Home, env: Env): Promise<ProbeResult> {
  const found = await probeSandbox(home, systemPath(env));
  if (process.platform !== "linux") return { ...found, watcher: false };
  const watcherProblem = await probeWatcher(home, found.sandbox).catch(messageOf);
  return { ...found, watcher: !watcherProblem, watcherProblem };
}

function knownResult(home: Home, env: Env): Promise<ProbeResult> {
  const PATH = systemPath(env);
  const known = probes.get(PATH);
  if (known && known.expires > Date.now()) return known.result;
  const entry = { result: probeMachine(home, env), expires: Infinity };
  probes.set(PATH, entry);
  inBackground(
    entry.result.then(({ sandboxProblem, watcherProblem }) => {
      if (sandboxProblem || watcherProblem) entry.expires = Date.now() + FAILURE_KEPT_MS;
    }),
  );
  return entry.result;
}

export function describeNoSandbox({ sandboxProblem, watcher }: ProbeResult): string | undefined {
  const level = watcher
    ? "The watcher still holds all the rules, but it must judge reads too, which slows commands"
    : "Only the gate applies: a command's writes outside the rules are reported, not prevented; a script can read credentials and use sockets such as Docker's; and read-only agents have no shell";
  return sandboxProblem && `No OS sandbox: ${sandboxProblem}. ${level}.`;
}

export function describeNoWatcher({ watcherProblem }: ProbeResult): string | undefined {
  return watcherProblem && `No watcher: ${watcherProblem}. What commands change is inferred by comparing the tree.`;
}

/** What is not confined where there is no watcher. Seatbelt cannot tell an agent's earlier commands from strangers. */
export function describeUnconfined({ sandbox, watcher }: ProbeResult, rules?: Rules): string | undefined {
  if (watcher) return undefined;
  if (sandbox?.[0] === SEATBELT)
    return rules?.sandbox === "read-only"
      ? undefined
      : "Not enforced on macOS: the commands of an agent that may write can signal your processes.";
  const network = rules?.network === "open" ? "" : ", and a program that ignores the proxy can reach any host";
  return `Not enforced without the watcher: commands can signal your processes${network}.`;
}

/** `full-access` has neither: the watcher would keep `sudo` from working. */
export async function enforcementFor(rules: Rules, home: Home, env: Env): Promise<Enforcement> {
  if (rules.sandbox === "full-access") return { watcher: false };
  const found = await knownResult(home, env);
  const machine = rules.watcher === false ? { ...found, watcher: false, watcherProblem: undefined } : found;
  const warning = [describeNoSandbox(machine), describeNoWatcher(machine), describeUnconfined(machine, rules)]
    .filter(Boolean)
    .join(" ");
  return { sandbox: machine.sandbox, watcher: machine.watcher, warning: warning || undefined };
}
