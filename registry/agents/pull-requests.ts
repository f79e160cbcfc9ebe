import { comingAlong } from "../checks/merging.ts";
import type { User } from "../forge/forge.ts";
import type { Story } from "../forge/text.ts";
import { learnSecretFiles } from "../gate/secret-files.ts";
import { certificatesOf } from "../sandbox/downloads.ts";
import { upstreamFor } from "../sandbox/proxy.ts";
import type { Env } from "../schemas/home.ts";
import { oneLine } from "../text.ts";
import type { Agent } from "./agent.ts";
import type { Fleet } from "./fleet.ts";

// What forge/ is told of the user, and of an agent's work.

export function userOf({ root }: Fleet, env: Env): User {
  const tls = { ca: certificatesOf(env) };
  const asUser: User["fetch"] = (url, init) => {
    const proxy = upstreamFor(env, new URL(url).hostname, url.startsWith("https") ? "https" : "http");
    return fetch(url, { ...init, proxy, tls });
  };
  return { root, env, fetch: asUser };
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
  const doubts = [agent.record, ...comingAlong(fleet.store, agent.record)].flatMap(({ name, doubts = [] }) =>
    doubts.map(({ text, reason }) => (reason ? `${text} ${name} says: ${reason}` : text)),
  );
  await learnSecretFiles(fleet.root, env);
  return fleet.secrets.redactAll({
    ...{ agent: name, task: await taskOf(fleet, agent), reply, checks },
    review: review?.runs === runs ? [review.verdict, ...findings] : undefined,
    doubts: outcome && outcome !== "completed" ? [`Its last turn did not complete: ${outcome}.`, ...doubts] : doubts,
  });
}
