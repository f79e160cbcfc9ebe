import type {
  AgentList,
  AgentView,
  Files,
  ModelList,
  Output,
  StoppedAgent,
  StoppedAgents,
  Usage,
  Waited,
} from "../../registry/schemas/results.ts";
import { duration } from "../../registry/text.ts";
import { table } from "./terminal.ts";

/** A result as text: `out` is what a pipe wants, such as the reply, and `about` is the rest. */
export interface Rendered {
  out: string;
  about?: string;
}

const lines = (...parts: (string | false | 0 | undefined | string[])[]): string =>
  parts.flat().filter(Boolean).join("\n");
const labelled = (label: string, items: string[] = []): string[] => items.map((item) => `${label}: ${item}`);

export function usageText(usage: Usage | undefined): string {
  if (!usage) return "";
  const cost =
    usage.usd === undefined
      ? "cost unknown"
      : `$${usage.usd.toFixed(usage.usd < 1 ? 4 : 2)}${usage.unpriced_tokens ? "+" : ""}`;
  return `${(usage.input_tokens + usage.output_tokens).toLocaleString("en")} tokens, ${cost}`;
}

export function nowText({ activity, activity_ms = 0, stalled, waiting }: AgentView): string {
  if (activity) return `${stalled ? "stalled: " : ""}${activity} (${duration(activity_ms)})`;
  return waiting ? `waiting: ${waiting}` : "";
}

function facts(agent: AgentView): string {
  const { agent_id, state, outcome, backend, model, queued } = agent;
  const head = [state, outcome, nowText(agent), queued && `${queued} queued`, backend, model, usageText(agent.usage)];
  return lines(
    `${agent_id}: ${head.filter(Boolean).join(" · ")}`,
    agent.error && `error: ${agent.error}`,
    agent.fallback && `fallback: ${agent.fallback}`,
    labelled("message", agent.messages),
    labelled(
      "task",
      agent.tasks?.map(({ label, status, note }) => `[${status}] ${label}${note ? `: ${note}` : ""}`),
    ),
    labelled(
      "lock",
      agent.locks?.map(({ pattern, holder, waiting }) => `${pattern}, held by ${[holder, ...waiting].join(", then ")}`),
    ),
    labelled("changed", agent.changed_files),
    labelled("changed, perhaps by another", agent.unattributed_files),
    labelled("violation", agent.violations),
    labelled(
      "check",
      agent.checks?.map(({ command, exit_code, output }) =>
        lines(`${command} exited ${exit_code}`, exit_code && output),
      ),
    ),
    labelled("warning", agent.warnings),
    agent.note,
  );
}

const reply = (agent: AgentView): Rendered => ({ out: agent.text ?? "", about: facts(agent) });
const whole = (agent: AgentView): string => lines(facts(agent), agent.text && `\n${agent.text}`);

function status(agent: AgentView): Rendered {
  const { cwd, session_id, pid, total_usage } = agent;
  const details = [
    `cwd: ${cwd}`,
    session_id && `session: ${session_id}`,
    pid && `pid: ${pid}`,
    total_usage && `in all: ${usageText(total_usage)}`,
  ];
  return { out: lines(facts(agent), ...details, agent.text && `\n${agent.text}`) };
}

export function agentTable(agents: AgentView[]): string {
  const row = (agent: AgentView): string[] =>
    [
      agent.agent_id,
      agent.state,
      agent.outcome,
      agent.backend,
      agent.model,
      usageText(agent.usage),
      nowText(agent),
    ].map((cell) => cell ?? "");
  return table([["AGENT", "STATE", "OUTCOME", "BACKEND", "MODEL", "USAGE", "NOW"], ...agents.map(row)]);
}

function list({ agents, more, usage, usage_today, sessions, warnings }: AgentList): Rendered {
  const adoptable = sessions?.map(({ backend, session_id, updated = "", title = "" }) => [
    backend,
    session_id,
    updated,
    title,
  ]);
  return {
    out: lines(
      agents.length && agentTable(agents),
      adoptable && table([["BACKEND", "SESSION", "UPDATED", "TITLE"], ...adoptable]),
    ),
    about: lines(
      agents.length === 0 && "No agents. Start one with: deleg8 spawn NAME PROMPT",
      more && `${more} more; page on with --skip.`,
      usage && `In all: ${usageText(usage)}`,
      usage_today && `Today: ${usageText(usage_today)}`,
      labelled("warning", warnings),
    ),
  };
}

function output(page: Output): Rendered {
  const about = page.next_seq ? `There is more: add --since-seq ${page.next_seq}` : undefined;
  if ("result" in page)
    return { out: typeof page.result === "string" ? page.result : JSON.stringify(page.result, null, 2), about };
  if (page.frames) return { out: lines(page.frames.map((frame) => JSON.stringify(frame))), about };
  if (page.diff) return { out: page.diff, about };
  if (!page.turns) return page.note === "No changes." ? { out: "", about: page.note } : { out: whole(page) };
  const turns = page.turns.map(({ turn, prompt, tool_calls, ...rest }) =>
    lines(
      facts({ ...page, ...rest, tasks: [], agent_id: `turn ${turn}` }).replace(`${page.state} · `, ""),
      prompt && `prompt: ${prompt}`,
      labelled("call", tool_calls),
    ),
  );
  return { out: turns.join("\n\n"), about };
}

function stopped(result: StoppedAgent | StoppedAgents): Rendered {
  const each = ({ agent_id, state, error, session_id, branch, dropped }: StoppedAgent): string =>
    [
      `${agent_id}: ${state ?? "removed"}`,
      error,
      session_id && `session ${session_id}`,
      branch && `unmerged work is on the branch ${branch}`,
      dropped && `${dropped} queued message(s) dropped`,
    ]
      .filter(Boolean)
      .join(" · ");
  const agents = "agents" in result ? result.agents : [result];
  return { out: lines(agents.map(each)), about: agents.length ? undefined : "There were no such agents." };
}

const files = ({ files, note }: Files): Rendered => ({ out: lines(files), about: note });

export const renderers: Record<string, (result: never) => Rendered> = {
  spawn: reply,
  send: reply,
  status,
  list,
  output,
  stop: stopped,
  prune: stopped,
  merge: files,
  undo: files,
  wait: ({ agents, reason, busy, usage }: Waited) => ({
    out: agents.map(whole).join("\n\n"),
    about: [reason, busy && `${busy} still busy`, usageText(usage)].filter(Boolean).join(" · "),
  }),
  models: ({ models, warnings }: ModelList) => ({
    out: table([
      ["BACKEND", "MODEL", "EFFORTS"],
      ...models.map(({ backend, id, efforts = [] }) => [backend, id, efforts.join(" ")]),
    ]),
    about: lines(labelled("warning", warnings)),
  }),
};
