import { log } from "../log.ts";
import { conversationPin } from "../machines/conversations.ts";
import { fetchFiles } from "../machines/fetch-files.ts";
import { messageOf } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { atMost, succeeds } from "../waiting.ts";
import type { RemoteServices } from "./remote-order.ts";
import type { RunOwner } from "./run.ts";

/** A removal waits no longer than this for a host that may be away. */
const CONNECT_MS = 5000;

export async function fetchLateWork(agent: RunOwner, env: Env, { machines, store }: RemoteServices): Promise<void> {
  const { key, remote } = agent.record;
  const host = machines.hostOf(agent, env);
  const { worktree } = agent.workspace(env);
  if (!host || !worktree || !remote?.fetched || !(await atMost(CONNECT_MS, succeeds(host.connect())))) return;
  const request = { project: remote.project, key, fetched: remote.fetched };
  const files = await host.ask("late", request).catch((error) => log(messageOf(error)));
  await fetchFiles(worktree, host, remote, store.frames.last(key).turn, files ?? []);
}

/** A host that is away deletes the agent's files when it is next reached. */
export async function cleanUp(agent: RunOwner, env: Env, { machines, store }: RemoteServices): Promise<void> {
  const { key, remote } = agent.record;
  store.ifRoom(() => store.journal.unpin(conversationPin(key)));
  const host = machines.hostOf(agent, env);
  if (!host || !remote) return;
  const removing = succeeds(host.ask("remove", { project: remote.project, key }));
  if (host.connected) await removing;
}
