import type { Agent } from "../../agents/agent.ts";
import type { Call } from "../../agents/call.ts";
import { openPullRequest, storyOf } from "../../agents/pull-requests.ts";
import type { Published } from "../../forge/publish.ts";
import { commitMessage } from "../../forge/text.ts";
import { inText } from "../../requests/items.ts";
import type { MergeOptions } from "../../schemas/merge.ts";
import type { AgentRecord } from "../../store/records.ts";
import { oneLine } from "../../text.ts";
import { keptBranch } from "../../worktrees/branches.ts";
import { type Landed, land, type Request } from "./queue.ts";

const TITLE_LENGTH = 200;

/** One agent's work, and where it goes. */
export interface Delivery {
  /** Absent for the user's files. */
  branch?: string;
  /** Unless it makes a pull request, the work is in the queue when this returns. */
  start(): Promise<Landed & Published>;
}

/** In a branch's name, `{item}` is the item as it ends the agent's name, which is distinct and has no slash or space. */
function branchFor({ name, spec: { batch } }: AgentRecord, template: string): string {
  const item = batch && name.startsWith(`${batch}-`) ? name.slice(batch.length + 1) : name;
  return inText(template, item.replace(/^\.|\.(?=\.|lock$|$)/g, "-"));
}

/** `named` are the names that the caller gave. */
export async function planDelivery(
  { fleet, caller: { env }, cancelled: signal }: Call,
  agent: Agent,
  { branch: template, message: given, pr }: MergeOptions,
  { named, mayGoUnchecked }: { named: string[]; mayGoUnchecked: boolean },
): Promise<Delivery> {
  const { key, name, item = name } = agent.record;
  const request: Request = { fleet, agent: agent.record, env, signal, mayGoUnchecked };
  if (!template && !pr) return { start: () => land(request) };
  const branch = template
    ? branchFor(agent.record, template)
    : (fleet.store.pullRequests.ofAgent(key)?.branch ?? `${await keptBranch(agent.workspace(env).tree, name, key)}-pr`);
  const story = await storyOf(fleet, agent, env);
  const message = given ? inText(given, item) : commitMessage(story);
  const commit = (): Promise<Landed> => land({ ...request, branch, message });
  if (!pr) return { branch, start: commit };
  const title = oneLine(fleet.secrets.redact(message.trim().split("\n")[0] ?? ""), TITLE_LENGTH);
  const keys = named.flatMap((each) => fleet.lookUp(each)?.record.key ?? []);
  return { branch, start: () => openPullRequest(fleet, env, { key, branch, title, story, named: keys }, commit) };
}
