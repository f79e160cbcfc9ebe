import { resolve } from "node:path";
import type { Journal } from "../changes/journal.ts";
import { isWithin } from "../paths.ts";
import { findable, type Tag, tagged } from "../processes/tags.ts";
import { type Enforcement, sandboxWrapper } from "../sandbox/probe.ts";
import type { Env } from "../schemas/home.ts";
import { type Workplace, withoutCheckout } from "./bounds.ts";
import { checkCommand, checkRead, checkTool, checkWeb, hiddenNamed, pathsNamed, whyHidden } from "./checks.ts";
import { readCommand, type Spelling } from "./commands.ts";
import type { Action, Confinement } from "./contract.ts";
import type { Locks } from "./locks.ts";
import type { OpenCall } from "./open-calls.ts";
import { search } from "./patterns.ts";
import type { Recorder, RecorderOwner } from "./recorder.ts";
import { learnIfSettings, learnSecretFiles } from "./secret-files.ts";
import { checkWrite, recordWrite } from "./tool-writes.ts";

export interface GateOptions extends Workplace {
  agent: string;
  locks: Locks;
  tag: Tag;
  confinement: Confinement;
  journal: Journal;
  /** Set for each command, on top of the backend's environment. */
  variables: Env;
}

/** What holds an agent's commands to its rules, and what records their writes. */
export type Recording = Enforcement & { recorder: Recorder };

/** What judging a call needs of the gate. */
export interface GateState extends RecorderOwner {
  readonly options: GateOptions;
  recording(): Promise<Recording>;
}

/** Throws to refuse a call. Otherwise it takes what the call needs, and gives the wrapper if it is a command. */
export async function judge(gate: GateState, action: Action, call: OpenCall): Promise<string[]> {
  const { scope, reach, options } = gate;
  switch (action.kind) {
    case "command": {
      const spellings = readCommand(action.command);
      const { sandbox, watcher } = await gate.recording();
      checkCommand(scope, action.command, spellings, sandbox !== undefined || watcher);
      const cwd = action.cwd ?? scope.workplace.cwd;
      for (const path of pathsNamed(scope, [action.command], cwd)) scope.named.add(path);
      for (const path of hiddenNamed(scope, spellings, cwd)) {
        if (!sandbox && !watcher) throw whyHidden(scope, path);
        if (sandbox || isWithin(path, scope.home.path)) gate.report(whyHidden(scope, path));
      }
      reach.startCommand(action.command);
      return startCommand(gate, spellings, call);
    }
    case "foreign":
      await checkTool(scope, action);
      return [];
    case "web":
      checkWeb(scope, action.request);
      call.steps.push(reach.startFetch(action.request));
      return [];
    case "read":
      checkRead(scope, action.paths);
      for (const path of action.paths) learnIfSettings(options.projectRoot, resolve(scope.workplace.cwd, path));
      return [];
    case "write": {
      scope.clearCache();
      const paths = await checkWrite(scope, action.paths);
      call.steps.push(() => {
        for (const path of paths) learnIfSettings(options.projectRoot, path);
      });
      // A backend that runs under the watcher has its file tools seen there.
      const recording = options.confinement === "conversation" ? await gate.recording() : undefined;
      if (recording?.watcher) call.steps.push(await recording.recorder.startCommand());
      else await recordWrite(options.journal, paths, (end) => call.steps.push(() => end()));
      return [];
    }
  }
}

/** Takes a command's locks, starts to record its writes, and gives its wrapper. `isCheck` is for `verify`. */
export async function startCommand(
  gate: GateState,
  command: Spelling[],
  call: OpenCall,
  isCheck = false,
): Promise<string[]> {
  const { agent, locks, confinement } = gate.options;
  const matching = gate.scope.workplace.rules.exclusive.filter(({ pattern }) => search(pattern, command));
  const claim = { agent, rules: matching, command, tell: call.hooks.lock };
  await locks.take(claim, call.giveUp);
  call.steps.push(() => locks.free(claim));
  gate.scope.clearCache();
  // The command may make a `.env` file and print it, so secrets are looked for again at its end.
  call.steps.push(() => learnProjectSecrets(gate.options));
  const wrapper = isCheck || confinement === "command" ? await wrapperFor(gate, isCheck) : [];
  call.steps.push(await (await gate.recording()).recorder.startCommand(command));
  return wrapper;
}

export function learnProjectSecrets({ projectRoot, root, cwd, env }: Workplace): Promise<void> {
  return learnSecretFiles(projectRoot, env, root, cwd);
}

/** What goes before a command's own argv: its environment, the OS sandbox and the watcher. */
export async function wrapperFor(gate: GateState, isCheck = false): Promise<string[]> {
  const { confinement, variables, tag } = gate.options;
  const recording = await gate.recording();
  const { scope, reach } = gate;
  const { unset, set, readable, launcher: withStandIns } = await reach.environment();
  scope.readable = readable;
  const { plan, launcher } = await recording.recorder.wrap();
  scope.home.prepare(scope.allowed?.paths ?? []);
  // Each of Seatbelt's sandboxes stands alone, so an agent that may write could not stop its own server.
  const signals = confinement === "conversation" || scope.workplace.rules.sandbox === "read-only";
  const confines = { network: !reach.isOpen, signals };
  return [
    "/usr/bin/env",
    ...["DELEG8_GATE", ...unset].flatMap((name) => ["-u", name]),
    ...Object.entries({ ...set, ...variables, ...tagged(tag) }).map(([name, value]) => `${name}=${value}`),
    ...findable(tag),
    ...sandboxWrapper(recording, { ...(isCheck ? withoutCheckout(plan, scope.workplace) : plan), confines }),
    ...launcher,
    ...withStandIns,
  ];
}
