import { Refusal } from "../../registry/refusal.ts";
import { gravest } from "../../registry/schemas/findings.ts";
import type { Report, ReportRow, Usage } from "../../registry/schemas/results.ts";
import { oneLine, someOf } from "../../registry/text.ts";
import { Client } from "../client/client.ts";
import { doubtText, lines } from "./facts.ts";
import { print } from "./terminal.ts";
import { costText, counted, dotted, nowText, usageText } from "./words.ts";

const UNITS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };
/** In any one section, more of a batch's agents than this are counted and not listed. */
const LISTED = 5;

/** In the order in which they are printed. */
const SECTIONS = [
  "Needs an answer",
  "Failed",
  "Held",
  "Rejected",
  "Doubted",
  "Unmerged",
  "Still working",
  "Finished",
  "Stopped or not started",
] as const;
type Section = (typeof SECTIONS)[number];

/** A span back from now, a time of day that was last passed, or a date. Times are local. */
export function sinceOf(text: string, now: number = Date.now()): number {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?) ?(s|m|h|d|w)(?:ec|in|our|ay|eek)?s?$/i.exec(text.trim()) ?? [];
  if (amount) return Math.max(Math.round(now - Number(amount) * (UNITS[unit.toLowerCase()] ?? 0)), 0);
  const [, hours, minutes] = /^([01]?\d|2[0-3]):([0-5]\d)$/.exec(text.trim()) ?? [];
  if (hours) {
    const time = new Date(new Date(now).setHours(Number(hours), Number(minutes), 0, 0));
    return time.getTime() > now ? time.setDate(time.getDate() - 1) : time.getTime();
  }
  // A date with no time would be read as UTC.
  const date = /^\d{4}-\d\d-\d\d/.test(text) ? Date.parse(text.length === 10 ? `${text}T00:00` : text) : Number.NaN;
  if (date >= 0) return date;
  throw new Refusal(
    "invalid_input",
    `--since: ${text} is not a time. Write it as 12h, 3d, 22:00, 2027-01-31 or 2027-01-31T22:00.`,
    "since",
  );
}

/** Agents' words must not become links, images, tags or headings. */
const plain = (text: string): string => oneLine(text, 2000).replace(/[\\`*[\]<>~|]|&(?=#?\w+;)|\b_|_\b/g, "\\$&");

function localTime(iso: string): string {
  const time = new Date(iso);
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16).replace("T", " ");
}

function sectionOf({ needs, state, outcome, removed, branch }: ReportRow): Section {
  if (needs === "question") return "Needs an answer";
  if (needs === "held") return "Held";
  if (!removed && (state === "running" || state === "queued")) return "Still working";
  if (outcome && !["completed", "aborted", "blocked"].includes(outcome)) return "Failed";
  if (needs === "rejected") return "Rejected";
  if (needs === "doubt") return "Doubted";
  if (needs === "unmerged" || branch) return "Unmerged";
  return outcome === "completed" ? "Finished" : "Stopped or not started";
}

function nextStep({ needs, agent_id, batch }: ReportRow): string | undefined {
  if (needs === "question") return `deleg8 send ${agent_id} ANSWER`;
  if (needs === "failed") return batch ? `deleg8 send ${batch}` : `deleg8 send ${agent_id} MESSAGE`;
  if (needs === "rejected") return `deleg8 send ${agent_id} MESSAGE`;
  if (needs === "doubt") return `deleg8 output ${agent_id} --format diff`;
  return needs === "unmerged" ? `deleg8 merge ${agent_id}` : undefined;
}

function entry(agent: ReportRow): string {
  const { agent_id, outcome, ended, removed, question, error, text, changed = 0, changed_files = [] } = agent;
  const step = nextStep(agent);
  const more = changed - changed_files.length;
  const head = dotted(
    `**${plain(agent_id)}**`,
    outcome,
    ended && localTime(ended),
    agent.machine && `on ${plain(agent.machine)}`,
    removed && "removed",
    costText(agent.usage),
  );
  const details = [
    ["Asked", agent.task],
    ["Question", question],
    ["Why", !question && error],
    ["Check", agent.checks?.map(({ command, output }) => `${command}: ${output}`).join("; ")],
    ["Review", agent.review && gravest(agent.review)],
    ["Doubts", agent.doubts?.map(doubtText).join(" ")],
    ["Now", nowText(agent)],
    ["Reply", !question && text],
    ["Changed", changed_files.join(", ") + (more > 0 ? ` and ${more} more` : "")],
    ["Crashes", agent.resumed && `went on after ${agent.resumed}`],
    ["Work kept on the branch", agent.branch],
  ].flatMap(([label, value]) => (value ? [`  - ${label}: ${plain(String(value))}`] : []));
  return lines(`- ${head}`, details, step && `  - Next: \`${step}\``);
}

function totalOf(agents: ReportRow[]): Usage | undefined {
  const usages = agents.flatMap(({ usage }) => usage ?? []);
  const sum = (field: "input_tokens" | "output_tokens" | "usd"): number =>
    usages.reduce((total, usage) => total + (usage[field] ?? 0), 0);
  if (usages.length === 0) return undefined;
  return {
    input_tokens: sum("input_tokens"),
    output_tokens: sum("output_tokens"),
    usd: usages.every(({ usd }) => usd !== undefined) ? sum("usd") : undefined,
    estimated: usages.some(({ estimated }) => estimated),
  };
}

/** Each question and each reason is worth reading. The rest of a batch is only counted. */
function folded(batch: string, agents: ReportRow[], section: Section): string {
  const kinds = Map.groupBy(
    agents,
    ({ question, error, review, doubts }) => question ?? error ?? (review && gravest(review)) ?? doubts?.[0]?.text,
  );
  const listed = new Set([...kinds].flatMap(([why, [first]]) => (why && first ? [first] : [])));
  const rest = agents.filter((agent) => !listed.has(agent));
  const [first] = rest;
  if (!first) return lines(agents.map(entry));
  const files = rest.reduce((sum, { changed = 0 }) => sum + changed, 0);
  const ended = rest.flatMap(({ ended }) => ended ?? []).sort();
  const names = rest.map(({ agent_id }) => agent_id);
  const head = dotted(
    `**${plain(batch)}**`,
    `${counted(rest.length, "agent")}${listed.size ? " more, for the same reasons" : ""}`,
    ended.length && localTime(String(ended.at(-1))),
    `${counted(files, "file")} changed`,
    costText(totalOf(rest)),
  );
  return lines(
    [...listed].map(entry),
    `- ${head}`,
    `  - Asked, of the first: ${plain(first.task ?? "")}`,
    `  - Agents: ${plain(someOf(names, LISTED))}`,
    section === "Held" && `  - Now: ${plain(nowText(first))}`,
    first.branch && "  - Work kept on branches, which `deleg8 list --removed` names",
    first.needs === "unmerged" && `  - Next: \`deleg8 merge ${batch}\``,
  );
}

function reportText({ project, since, agents, usage }: Report): string {
  const bySection = Map.groupBy(agents, sectionOf);
  const sections = SECTIONS.flatMap((section) => {
    const rows = bySection.get(section);
    if (!rows) return [];
    const groups = Map.groupBy(rows, (agent) => agent.batch ?? agent);
    const entries = [...groups].flatMap(([batch, group]) =>
      typeof batch === "string" && group.length > LISTED ? folded(batch, group, section) : group.map(entry),
    );
    return `## ${section} (${rows.length})\n\n${lines(entries)}`;
  });
  const needing = agents.filter(({ needs }) => needs).length;
  const summary = dotted(
    `${counted(agents.length, "agent")}${since ? ` since ${localTime(since)}` : ""}`,
    needing ? `${needing} need${needing === 1 ? "s" : ""} you` : "nothing needs you",
    usageText(usage),
  );
  return [`# ${plain(project)}`, summary, ...sections].join("\n\n");
}

export async function report({ since, json }: { since?: string; json?: boolean }): Promise<void> {
  const input = { since: since === undefined ? undefined : sinceOf(since) };
  const result = await new Client({ whole: true }).call("report", input);
  await print(json ? JSON.stringify(result) : reportText(result));
}
