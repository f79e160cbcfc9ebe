import type { AgentSession, ExtensionAPI, SessionInfo } from "@oh-my-pi/pi-coding-agent";
import type { StoredSession } from "../../contract.ts";

/** omp's exports, which it hands to an extension. */
export type Sdk = ExtensionAPI["pi"];

export async function listSessions({ SessionManager }: Sdk, cwd: string): Promise<StoredSession[]> {
  return (await SessionManager.list(cwd))
    .filter(({ messageCount }) => messageCount > 0)
    .map(({ id, title, firstMessage, modified }) => ({
      session_id: id,
      title: title || firstMessage,
      updated: modified.toISOString(),
    }));
}

/** Loads a stored conversation, or a copy of it, into the session, which stays in its own folder. */
export async function restore(
  { SessionManager }: Sdk,
  session: AgentSession,
  from: { session: string; fork: boolean },
): Promise<void> {
  const cwd = session.sessionManager.getCwd();
  const named = ({ id }: SessionInfo): boolean => id === from.session;
  const stored = (await SessionManager.list(cwd)).find(named) ?? (await SessionManager.listAll()).find(named);
  if (!stored) throw new Error(`omp has no conversation ${from.session}. Check the id, or spawn a new agent.`);
  const options = { repairInterruptedTail: true, suppressBreadcrumb: true };
  const copy = from.fork ? await SessionManager.forkFrom(stored.path, cwd, undefined, undefined, options) : undefined;
  await copy?.close();
  const path = copy?.getSessionFile() ?? stored.path;
  if (!(await session.switchSession(path, { preserveLocalCwd: !copy && stored.cwd !== cwd }))) {
    throw new Error(`omp could not open conversation ${from.session} in ${cwd}. Spawn it in ${stored.cwd}.`);
  }
}
