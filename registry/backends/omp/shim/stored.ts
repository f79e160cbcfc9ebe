import { type AgentSession, type SessionInfo, SessionManager } from "@oh-my-pi/pi-coding-agent";
import type { StoredSession } from "../../contract.ts";
import { patch } from "./patch.ts";

const LONGEST_TITLE = 100;

export async function listSessions(cwd: string): Promise<StoredSession[]> {
  return (await SessionManager.list(cwd))
    .filter(({ messageCount }) => messageCount > 0)
    .sort((one, other) => other.modified.getTime() - one.modified.getTime())
    .map(({ id, title, firstMessage, modified }) => ({
      session_id: id,
      title: (title || firstMessage).slice(0, LONGEST_TITLE),
      updated: modified.toISOString(),
    }));
}

/** Loads a stored conversation, or a copy of it, into the session, which stays in its own folder. */
export async function restore(session: AgentSession, from: { session: string; fork: boolean }): Promise<void> {
  const cwd = session.sessionManager.getCwd();
  const named = ({ id }: SessionInfo): boolean => id === from.session;
  const stored = (await SessionManager.list(cwd)).find(named) ?? (await SessionManager.listAll()).find(named);
  if (!stored) throw new Error(`omp has no conversation ${from.session}. Check the id, or spawn a new agent.`);
  const path = from.fork ? await copy(stored.path, cwd) : stored.path;
  if (!(await session.switchSession(path, { preserveLocalCwd: !from.fork && stored.cwd !== cwd }))) {
    throw new Error(`omp could not open conversation ${from.session} in ${cwd}. Spawn it in ${stored.cwd}.`);
  }
}

/** omp stores a message in the background, so a crash could lose one that the model had already been sent. */
export function storeBeforeSending(session: AgentSession): void {
  patch(session.agent, "streamFn", (streamFn) => async (...input) => {
    await session.settleInFlightMessagePersistence();
    await session.sessionManager.flush();
    return streamFn(...input);
  });
}

async function copy(path: string, cwd: string): Promise<string> {
  const options = { repairInterruptedTail: true, suppressBreadcrumb: true };
  const fork = await SessionManager.forkFrom(path, cwd, undefined, undefined, options);
  await fork.close();
  return fork.getSessionFile();
}
