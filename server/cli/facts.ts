import { findingLine } from "../../registry/schemas/findings.ts";
import type { AgentView, Check, Doubt, Task } from "../../registry/schemas/results.ts";
import { duration } from "../../registry/text.ts";
import { counted, dotted, nowText, type Part, usageText } from "./words.ts";

/** An agent, or one of its turns, as labelled lines. */

export const lines = (...parts: (Part | string[])[]): string => parts.flat().filter(Boolean).join("\n");

export const labelled = (label: string, items: string[] = []): string[] => items.map((item) => `${label}: ${item}`);

export const taskText = ({ label, status, note }: Task): string => `[${status}] ${label}${note ? `: ${note}` : ""}`;

export function checkText({ command, exit_code, output, tries = 1, before }: Check): string {
  const head = dotted(
    `${command} exited ${exit_code}`,
    tries > 1 && `try ${tries}`,
    before && `${before} before the work`,
  );
  return lines(head, exit_code && output);
}

export const doubtText = ({ text, reason }: Doubt): string => (reason ? `${text} The agent says: ${reason}` : text);

export function timedNow(agent: AgentView): string {
  return agent.activity_ms === undefined ? nowText(agent) : `${nowText(agent)} (${duration(agent.activity_ms)})`;
}

export function evidence(turn: Partial<AgentView>): string {
  const locks = turn.locks?.map(
    ({ pattern, holder, waiting }) => `${pattern}, held by ${[holder, ...waiting].join(", then ")}`,
  );
  return lines(
    turn.question && `question: ${turn.question}`,
    turn.resumed && `went on after ${turn.resumed === 1 ? "a crash" : `${turn.resumed} crashes`}`,
    turn.error && `error: ${turn.error}`,
    turn.fallback && `fallback: ${turn.fallback}`,
    labelled("message", turn.messages),
    labelled("task", turn.tasks?.map(taskText)),
    labelled("lock", locks),
    labelled(turn.inferred ? "changed (inferred)" : "changed", turn.changed_files),
    labelled("changed, perhaps by another", turn.unattributed_files),
    labelled("violation", turn.violations),
    labelled("check", turn.checks?.map(checkText)),
    turn.merge && `merge: ${turn.merge}`,
    turn.pr && `pull request: ${turn.pr.url} (${turn.pr.state})`,
    labelled("doubt", turn.doubts?.map(doubtText)),
    turn.review && `review: ${dotted(turn.review.verdict, turn.review.rounds && counted(turn.review.rounds, "round"))}`,
    labelled("finding", turn.review?.findings.map(findingLine)),
    labelled("warning", turn.warnings),
    turn.note,
  );
}

export function facts(agent: AgentView): string {
  const { agent_id, state, outcome, queued, backend, model, usage } = agent;
  const counts = Object.entries(agent.counts ?? {}).map(([name, count]) => `${count} ${name}`);
  const troubled = agent.attention?.map((each) =>
    lines(
      `${each.agent_id}: ${each.stalled ? "stalled" : (each.outcome ?? "running")}`,
      evidence(each).replace(/^(?=.)/gm, "  "),
    ),
  );
  const head = dotted(
    ...(counts.length ? counts : [state, outcome, agent.doubts && "doubted"]),
    timedNow(agent),
    queued && `${queued} queued`,
    agent.machine && `on ${agent.machine}`,
    backend,
    model,
    usageText(usage),
  );
  return lines(`${agent_id}: ${head}`, evidence(agent), troubled);
}
