import type { AgentView, StoppedAgent, TurnSummary } from "../../registry/schemas/results.ts";
import { duration, oneLine } from "../../registry/text.ts";
import type { InputOf, ResultOf, ToolName } from "../catalog.ts";
import { evidence, facts, labelled, lines, timedNow } from "./facts.ts";
import { table } from "./terminal.ts";
import { counted, dotted, escapeControls, usageText } from "./words.ts";

/** A tool's result as text: `out` is what a pipe wants, such as the reply, and `about` is the rest. */
interface Rendered {
  out: string;
  about?: string;
}

const reply = (agent: AgentView): Rendered => ({
  out: "data" in agent ? JSON.stringify(agent.data) : (agent.text ?? ""),
  about: lines("data" in agent && agent.text, facts(agent)),
});
const said = (agent: Partial<AgentView>): string =>
  lines(agent.text && `\n${agent.text}`, "data" in agent && `data: ${JSON.stringify(agent.data)}`);
const whole = (agent: AgentView): string => lines(facts(agent), said(agent));

function merged({ files, commit, pr, note, agents }: ResultOf<"merge">): Rendered {
  if (!agents) return { out: lines(files), about: lines(commit && `commit ${commit}`, pr?.url, note) };
  const about = agents.map(
    (each) => `${each.agent_id}: ${each.error ?? dotted(counted(each.files.length, "file"), each.pr?.url, each.note)}`,
  );
  return { out: lines(agents.flatMap(({ files }) => files)), about: lines(about, note) };
}

const undone = ({ files, turn, left, not_restored, refused, note }: ResultOf<"undo">): Rendered => ({
  out: lines(files),
  about: lines(
    turn && `turn ${turn}`,
    refused?.map(({ agent_id, error }) => `${agent_id}: ${error}`),
    left?.map((file) => `left: ${file}`),
    not_restored?.map((file) => `not restored: ${file}`),
    note,
  ),
});

function status(agent: AgentView): Rendered {
  const { cwd, session_id, pid, total_usage } = agent;
  const out = lines(
    facts(agent),
    cwd && `cwd: ${cwd}`,
    session_id && `session: ${session_id}`,
    pid && `pid: ${pid}`,
    total_usage && `in all: ${usageText(total_usage)}`,
    said(agent),
  );
  return { out };
}

function list(
  { agents, more, usage, usage_today, sessions = [], warnings }: ResultOf<"list">,
  { attention }: InputOf<"list">,
): Rendered {
  const agentRows = agents.map((agent) => {
    const { agent_id, state, outcome, backend, model } = agent;
    const { removed, ended, task = "", needs, question, error, doubts, branch } = agent;
    const ago = ended && `${duration(Date.now() - Date.parse(ended))} ago`;
    const now =
      timedNow(agent) ||
      [needs, question ?? error ?? doubts?.[0]?.text].filter(Boolean).join(": ") ||
      (branch && `on the branch ${branch}`);
    return [
      agent_id,
      removed ? "removed" : state,
      outcome,
      agent.machine,
      backend,
      model,
      usageText(agent.usage),
      ago,
      oneLine(task, 40),
      now,
    ];
  });
  const sessionRows = sessions.map(({ backend, session_id, updated, title }) => [backend, session_id, updated, title]);
  return {
    out: lines(
      table([
        ["AGENT", "STATE", "OUTCOME", "MACHINE", "BACKEND", "MODEL", "USAGE", "ENDED", "TASK", "NOW"],
        ...agentRows,
      ]),
      table([["BACKEND", "SESSION", "UPDATED", "TITLE"], ...sessionRows]),
    ),
    about: lines(
      agents.length === 0 && (attention ? "Nothing needs you." : "No agents. Start one with: deleg8 spawn NAME PROMPT"),
      more && `${more} more; page on with --skip.`,
      usage && `In all: ${usageText(usage)}`,
      usage_today && `Last 24 hours: ${usageText(usage_today)}`,
      labelled("warning", warnings),
    ),
  };
}

function turnSummary(turn: TurnSummary): string {
  return lines(
    `turn ${turn.turn}: ${turn.outcome ?? "not ended"}`,
    turn.prompt && `prompt: ${turn.prompt}`,
    labelled("call", turn.tool_calls),
    evidence(turn),
  );
}

function outputText(page: ResultOf<"output">): string {
  if ("result" in page) return typeof page.result === "string" ? page.result : JSON.stringify(page.result, null, 2);
  if (page.results) return page.results.map(whole).join("\n\n");
  if (page.frames) return lines(page.frames.map((frame) => JSON.stringify(frame)));
  if (page.turns) return page.turns.map(turnSummary).join("\n\n");
  return whole(page);
}

function diff({ diff: out = "", note }: ResultOf<"output">): Rendered {
  const altered = "Control characters are shown as text, so this will not apply. --json has the exact diff.";
  return { out, about: lines(note, escapeControls(out) !== out && altered) };
}

function output(page: ResultOf<"output">, { format, jq }: InputOf<"output">): Rendered {
  if ((format === "diff" || format === "landed") && !jq) return diff(page);
  return { out: outputText(page), about: lines(page.next_seq && `There is more: add --since-seq ${page.next_seq}`) };
}

function stopped(result: ResultOf<"stop">): Rendered {
  const each = ({
    agent_id,
    state,
    error,
    backend,
    session_id,
    branch,
    other_branches,
    ignored_files,
    dropped,
  }: StoppedAgent): string =>
    dotted(
      `${agent_id}: ${state ?? "removed"}`,
      error,
      session_id && `${backend} session ${session_id}`,
      branch && `unmerged work is on the branch ${branch}`,
      other_branches && `more is on ${other_branches.join(", ")}`,
      ignored_files && `its ignored files are in ${ignored_files}`,
      dropped && `${counted(dropped, "queued message")} dropped`,
    );
  const agents = "agents" in result ? result.agents : [result];
  const batches = Object.entries(("batches" in result && result.batches) || {}).map(
    ([name, count]) => `${name}: ${counted(count, "agent")} stopped`,
  );
  return {
    out: lines(agents.map(each), batches),
    about: agents.length + batches.length ? undefined : "There were no such agents.",
  };
}

function wait({ agents, reason, busy, usage }: ResultOf<"wait">): Rendered {
  return { out: agents.map(whole).join("\n\n"), about: dotted(reason, busy && `${busy} still busy`, usageText(usage)) };
}

function models({ models, more, warnings }: ResultOf<"models">): Rendered {
  const rows = models.map(({ backend, id, efforts }) => [backend, id, efforts?.join(" ")]);
  return {
    out: table([["BACKEND", "MODEL", "EFFORTS"], ...rows]),
    about: lines(
      models.length === 0 && "No models were found.",
      more && `${more} more; narrow the query.`,
      labelled("warning", warnings),
    ),
  };
}

export const renderers: { [Name in ToolName]: (result: ResultOf<Name>, input: InputOf<Name>) => Rendered } = {
  spawn: reply,
  send: reply,
  wait,
  output,
  status,
  list,
  stop: stopped,
  prune: stopped,
  merge: merged,
  undo: undone,
  models,
};
