import {
  AgentRegistry,
  type AgentSession,
  CustomToolLoader,
  SessionManager,
  Settings,
} from "@oh-my-pi/pi-coding-agent";
import { patch } from "./patch.ts";

/**
 * A repository's omp settings can name programs, and its custom tools run as they are imported, all outside the
 * sandbox. omp has no switch for either. Instructions, rules and skills are only text, and still load.
 */
export async function ignoreProjectCode(neutral: string): Promise<void> {
  patch(CustomToolLoader.prototype, "load", () => async () => {});
  patch(
    Settings.prototype,
    "cloneForCwd",
    (clone) =>
      function (this: Settings): Promise<Settings> {
        return clone.call(this, neutral);
      },
  );
  await Settings.instance.reloadForCwd(neutral);
}

/** Takes a session off omp's list of them, through which conversations could read each other's history and output. */
export function takeSession(manager: SessionManager): AgentSession {
  const registry = AgentRegistry.global();
  const entry = registry.list().find(({ session }) => session?.sessionManager === manager);
  if (!entry?.session) throw new Error("omp did not register the session.");
  const { id, session } = entry;
  registry.unregister(id);
  return session;
}

const { ensureOnDisk } = SessionManager.prototype;

/** `omp acp` stores each session as it is made, so every unused spare would stay in the user's history. */
export function storeOnlyClaimedSessions(): void {
  patch(SessionManager.prototype, "ensureOnDisk", () => async () => {});
}

export function store(manager: SessionManager): Promise<void> {
  manager.ensureOnDisk = ensureOnDisk;
  return manager.ensureOnDisk();
}
