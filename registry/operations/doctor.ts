import type { Call } from "../agents/call.ts";
import { adapterFor, backendNames, installedBackends, launchFor, type Setting } from "../backends/installed.ts";
import { type BuiltIn, findProgram, INSTALL } from "../config/programs.ts";
import { configFile, userHome } from "../config/settings-files.ts";
import { tryProfile } from "../gate/try-profile.ts";
import { versionOf } from "../processes/version.ts";
import { messageOf } from "../refusal.ts";
import { checkMachines } from "../requests/machines.ts";
import { rulesOf } from "../requests/rules.ts";
import { describeNoSandbox, describeNoWatcher, describeUnconfined, probeMachine } from "../sandbox/probe.ts";
import type { Diagnosis, Finding } from "../schemas/results.ts";
import { redactError } from "../secrets.ts";
import { unlessAborted } from "../waiting.ts";

const ANSWER_MS = 60_000;
const OWN_LOGIN =
  "Gemini CLI and ACP agents share a sandbox with their commands, so their own login and provider stay in reach.";

function inTime<T>(answer: Promise<T>): Promise<T> {
  const signal = AbortSignal.timeout(ANSWER_MS);
  return unlessAborted(answer, signal).catch((error) => {
    throw signal.aborted ? new Error(`It did not answer within ${ANSWER_MS / 1000} s. Try it in a terminal.`) : error;
  });
}

function verdict(name: string, problem: string | undefined, detail?: string): Finding {
  return problem ? { name, state: "problem", detail: redactError(problem) } : { name, state: "ok", detail };
}

async function checkBackend(name: string, setting: Setting, folder: string): Promise<Finding> {
  const install = Object.hasOwn(INSTALL, name) ? INSTALL[name as BuiltIn] : undefined;
  if (!installedBackends(setting).includes(name)) return { name, state: "missing", install };
  let found: Pick<Finding, "path" | "version"> = {};
  try {
    const launch = launchFor(name, setting);
    const [path = name] = launch.command;
    found = { path };
    // A configured ACP agent need not know --version.
    if (install) found.version = await versionOf([path], launch.env);
    return { ...verdict(name, await inTime((await adapterFor(name)).loginProblem(launch, folder))), ...found };
  } catch (error) {
    return { ...verdict(name, messageOf(error)), ...found };
  }
}

async function checkGit({ env, root }: Setting): Promise<Finding> {
  const path = findProgram("git", root, env);
  if (!path) return verdict("git", "git was not found. Install it: changed files, diff and undo need it.");
  return versionOf([path], env).then(
    (version) => ({ name: "git", state: "ok", path, version }),
    (error) => verdict("git", messageOf(error)),
  );
}

/** Each is tried afresh, with a write that it must refuse. The sandbox must also run a command as an agent's would. */
async function checkEnforcement(setting: Setting): Promise<Finding[]> {
  const { home, env, config, root } = setting;
  const machine = await probeMachine(home, env);
  const tryCommand = async (sandbox: string[]): Promise<string | undefined> => {
    const rules = rulesOf({ sandbox: "workspace-write" }, setting);
    return tryProfile({ cwd: root, root, projectRoot: root, rules, home, env }, sandbox);
  };
  const failure = machine.sandbox && (await tryCommand(machine.sandbox).catch(messageOf));
  const sandboxProblem = failure ? `Commands fail in the sandbox: ${failure}` : describeNoSandbox(machine);
  const isOff = config.watcher === false;
  const watching =
    machine.watcher && !isOff
      ? "refused a test write; each write is judged and recorded as it happens"
      : `${isOff ? "off in the config" : "only on Linux"}; what commands change is inferred by comparing the tree`;
  return [
    verdict(
      "sandbox",
      sandboxProblem,
      `${machine.sandbox?.[0]} refused a test write, and ran a command under an agent's rules`,
    ),
    verdict("watcher", isOff ? undefined : describeNoWatcher(machine), watching),
    verdict(
      "reach",
      undefined,
      [describeUnconfined(machine) ?? "credentials, hosts, sockets and signals are confined.", OWN_LOGIN].join(" "),
    ),
  ];
}

/** Looks at all that a spawn needs, without asking a model anything. One backend or machine that is ready is enough. */
export async function doctor(call: Call): Promise<Diagnosis> {
  const { fleet, caller, configProblem } = call;
  const { env, folder } = caller;
  const setting = { config: fleet.config, env, home: fleet.home, root: fleet.root };
  const [git, enforcement, machines, ...backends] = await Promise.all([
    checkGit(setting),
    checkEnforcement(setting),
    Promise.all(checkMachines(call, setting)),
    ...backendNames(setting).map((name) => checkBackend(name, setting, folder)),
  ]);
  const files = configProblem ? [] : [userHome(env), fleet.root].flatMap((place) => configFile(place) ?? []);
  const problem = configProblem ? messageOf(configProblem) : undefined;
  const checks = [
    git,
    ...enforcement,
    verdict("config", problem, files.join(", ") || "none, so the defaults apply"),
    ...machines,
  ];
  const isOk = ({ state }: Finding): boolean => state === "ok";
  return { ready: checks.every(isOk) && [...backends, ...machines].some(isOk), backends, checks };
}
