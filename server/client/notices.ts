import { findProject } from "../../registry/git/project.ts";
import { hasEnded } from "../../registry/processes/ended.ts";
import type { Window } from "../../registry/schemas/caller.ts";
import type { Store } from "../../registry/store/store.ts";
import { Client, NoDaemon } from "./client.ts";
import { fromStore } from "./stored.ts";

/** After a crash or an update, the window's MCP server brings a daemon back. It gets this many tries. */
const TRIES = 200;
const TRY_MS = 300;

const isOurs = ({ host, pid }: Window): boolean => host === process.ppid || hasEnded(pid);

/** Takes the notices that a daemon left behind when it exited. Nothing, if a daemon is still expected. */
function takeStored(store: Store, project: string): string[] | undefined {
  const notices = store.notices.of(project).filter(({ window }) => isOurs(window));
  const open = store.turns
    .open()
    .some(({ agent, window }) => isOurs(window) && store.agents.byKey(agent)?.project === project);
  store.notices.markMentioned(notices);
  return open && notices.length === 0 ? undefined : notices.map(({ text }) => text);
}

/** The next notices for this process's parent, or none if it has nothing under way. Never starts the daemon. */
export async function awaitNotices(folder: string): Promise<string[]> {
  const client = new Client({ folder, passive: true });
  const { root } = findProject(folder);
  for (let tries = 0; tries < TRIES; tries++) {
    try {
      await client.connection();
      tries = 0;
      return (await client.call("wake", {})).notices;
    } catch (error) {
      if (!(error instanceof NoDaemon)) throw error;
    }
    const stored = await fromStore(client.home, (store) => takeStored(store, root));
    if (stored) return stored;
    await Bun.sleep(TRY_MS);
  }
  return [];
}
