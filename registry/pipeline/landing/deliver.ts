import type { Agent } from "../../agents/agent.ts";
import type { Call } from "../../agents/call.ts";
import { storyOf, userOf } from "../../agents/pull-requests.ts";
import type { Published } from "../../forge/publish.ts";
import { commitMessage } from "../../forge/text.ts";
import { inWords, type Path } from "../../git/byte-paths.ts";
import { inText } from "../../requests/items.ts";
import type { MergeOptions } from "../../schemas/options.ts";
import type { AgentRecord } from "../../store/records.ts";
import { oneLine } from "../../text.ts";
import { keptBranch } from "../../worktrees/branches.ts";
import { followingOf } from "./following.ts";
import { type Landed, land, type Request } from "./queue.ts";

const TITLE_LENGTH = 200;

/** One agent's work, and where it goes. */
export interface Delivery {
  /** Absent for the user's files. */
  branch?: string;
  /** Unless it makes a pull request, the work is in the queue when this returns. */
  start(): Promise<Landed & Published>;
}

/** Empty if nothing was left. */
export function leftNote(names: Path[]): string {
  return names.length > 0 ? `Left behind, as git ignores them: ${inWords(names)}.` : "";
}

/** In a branch's name, `{item}` is the item as it ends the agent's name, which is distinct and has no slash or space. */
function branchFor({ name, spec: { batch } }: AgentRecord, template: string): string {
  const item = batch && name.startsWith(`${batch}-`) ? name.slice(batch.length + 1) : name;
  return inText(template, item.replace(/^\.|\.(?=\.|lock$|$)/g, "-"));
}

/** `named` are the names that the caller gave. `isFix` is for a round of following a pull request. */
export async function planDelivery(
  call: Call,
  agent: Agent,
  { branch: template, message: given, pr }: MergeOptions,
  { named, mayGoUnchecked, isFix }: { named: string[]; mayGoUnchecked: boolean; isFix?: boolean },
): Promise<Delivery> {
  const { fleet, cancelled: signal } = call;
  const { env } = call.caller;
  const { key, name, item = name } = agent.record;
  const request: Request = { fleet, agent: agent.record, env, signal, mayGoUnchecked };
  if (!template && !pr) return { start: () => land(request) };
  const branch = template
    ? branchFor(agent.record, template)
    : (fleet.store.pullRequests.ofAgent(key)?.branch ?? `${await keptBranch(agent.workspace(env).tree, name, key)}-pr`);
  const story = await storyOf(fleet, agent, env);
  const message = commitMessage(story, given && inText(given, item));
  const commit = (): Promise<Landed> => land({ ...request, branch, message });
  if (!pr) return { branch, start: commit };
  const title = oneLine(fleet.secrets.redact(message.trim().split("\n")[0] ?? ""), TITLE_LENGTH);
  const keys = named.flatMap((each) => fleet.lookUp(each)?.record.key ?? []);
  const start = async (): Promise<Landed & Published> => {
    const { publish } = await import("../../forge/publish.ts");
    const done = await publish(
      { key, branch, title, story, named: keys, user: userOf(fleet, env), store: fleet.store },
      commit,
    );
    if (done.pr && !isFix && !signal.aborted) await followingOf(fleet).follow(call, agent.record);
    return done;
  };
  return { branch, start };
}
