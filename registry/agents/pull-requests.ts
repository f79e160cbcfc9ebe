import type { User } from "../forge/forge.ts";
import type { Poller } from "../forge/poller.ts";
import type { CommitWork, Publication, Published } from "../forge/publish.ts";
import type { Story } from "../forge/text.ts";
import { learnSecretFiles } from "../gate/secret-files.ts";
import { certificatesOf } from "../sandbox/downloads.ts";
import { upstreamFor } from "../sandbox/proxy.ts";
import type { Env } from "../schemas/home.ts";
import { oneLine } from "../text.ts";
import { atMost } from "../waiting.ts";
import type { Agent } from "./agent.ts";
import type { Call } from "./call.ts";
import type { Fleet } from "./fleet.ts";

// Joins agents to forge/, whose client is loaded only once a project has a pull request.

/** A look at an agent does not wait longer for its forge. */
const LONGEST_REFRESH_MS = 2000;

/** For each project: its poller, and the environment whose login it uses. */
const following = new WeakMap<Fleet, { poller: Poller; env: Env }>();

function userOf({ root }: Fleet, env: Env): User {
  const tls = { ca: certificatesOf(env) };
  const asUser: User["fetch"] = (url, init) => {
    const proxy = upstreamFor(env, new URL(url).hostname, url.startsWith("https") ? "https" : "http");
    return fetch(url, { ...init, proxy, tls });
  };
  return { root, env, fetch: asUser };
}

async function pollerOf(fleet: Fleet, env: Env): Promise<{ poller: Poller; env: Env }> {
  const { Poller } = await import("../forge/poller.ts");
  const { store } = fleet;
  const entry = following.getOrInsertComputed(fleet, () => ({
    env,
    poller: new Poller({
      list: (id) => store.pullRequests.open(fleet.root, id),
      user: () => userOf(fleet, entry.env),
      tell({ id }, news) {
        const [{ pull, told = [] } = {}] = store.pullRequests.open(fleet.root, id);
        const hasEnded = news.kind === "merged" || news.kind === "closed";
        if (pull)
          store.pullRequests.update(
            id,
            hasEnded ? { pull: { ...pull, state: news.kind } } : { told: [...told, news.id] },
          );
      },
    }),
  }));
  entry.poller.start();
  return entry;
}

/** Brings `pr.state` up to date before it is shown: one agent's, or else all that are due. */
export async function refreshPullRequests({ fleet, caller: { env } }: Call, name?: string): Promise<void> {
  const { pullRequests } = fleet.store;
  const own = name ? pullRequests.ofAgent(fleet.lookUp(name)?.record.key ?? "") : undefined;
  const isDue = name ? own?.pull?.state === "open" : pullRequests.open(fleet.root).length > 0;
  if (isDue) await atMost(LONGEST_REFRESH_MS, (await pollerOf(fleet, env)).poller.poll(own?.id));
}

async function taskOf({ store }: Fleet, { record: { key, task = "" } }: Agent): Promise<string> {
  for await (const { frame } of store.frames.after(key, 0)) {
    if (frame.type !== "prompt") continue;
    // A note from deleg8 about the agent's files may stand before the caller's message.
    const paragraphs = frame.text.split("\n\n");
    const start = paragraphs.findIndex((each) => task.startsWith(oneLine(each, task.length).replace(/…$/, "")));
    return start < 0 ? task : paragraphs.slice(start).join("\n\n");
  }
  return task;
}

export async function storyOf(fleet: Fleet, agent: Agent, env: Env): Promise<Story> {
  const { name, review, runs } = agent.record;
  const { text: reply = "", checks = [], outcome } = fleet.shownTurn(agent)?.result ?? {};
  const findings = review?.findings.map(({ severity, file, reason }) => `${severity} ${file}: ${reason}`) ?? [];
  await learnSecretFiles(fleet.root, env);
  return fleet.secrets.redactAll({
    ...{ agent: name, task: await taskOf(fleet, agent), reply, checks },
    review: review?.runs === runs ? [review.verdict, ...findings] : undefined,
    doubts: outcome && outcome !== "completed" ? [`Its last turn did not complete: ${outcome}.`] : undefined,
  });
}

/** Publishes an agent's work with this caller's login, and follows the pull request from then on. */
export async function openPullRequest<Committed>(
  fleet: Fleet,
  env: Env,
  publication: Omit<Publication, "user" | "store">,
  commit: CommitWork<Committed>,
): Promise<Committed & Published> {
  const { publish } = await import("../forge/publish.ts");
  const published = await publish({ ...publication, user: userOf(fleet, env), store: fleet.store }, commit);
  if (published.pr) (await pollerOf(fleet, env)).env = env;
  return published;
}
