import { Refusal } from "../../registry/refusal.ts";
import type { Report, ReportRow } from "../../registry/schemas/report.ts";
import type { Doubt, Usage } from "../../registry/schemas/results.ts";
import { oneLine, someOf } from "../../registry/text.ts";
import { Client } from "../client/client.ts";
import { doubtText, lines } from "./facts.ts";
import { print } from "./terminal.ts";
import { costText, counted, dotted, GROUP_TITLES, nowText, sizeText, usageText, verdictText } from "./words.ts";

const UNITS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };
/** With more of a batch's agents than this in one section, those that add nothing new are only counted. */
const LISTED = 20;
const NAMED = 5;
/** The days whose cost is listed, where no period is given. */
const DAYS = 14;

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

const indented = (text: string): string => text.replace(/^(?=.)/gm, "  ");
const bullets = (...pairs: [label: string, value: unknown][]): string[] =>
  pairs.flatMap(([label, value]) => (value ? `- ${label}: ${plain(String(value))}` : []));

/** A batch's name is safer in `merge` than its agents' are: it leaves out whatever is doubted or rejected by then. */
function nextStep({ needs, group, agent_id, batch, held_back }: ReportRow): string | undefined {
  if (!needs) return undefined;
  if (group === "question") return `\`deleg8 send ${agent_id} ANSWER\``;
  if (group === "failed" && batch) return `\`deleg8 send ${batch}\`, which retries those that failed`;
  if (group === "held") return undefined;
  if (group !== "unmerged" || held_back) return `\`deleg8 send ${agent_id} MESSAGE\``;
  if (!batch) return `\`deleg8 merge ${agent_id}\``;
  return `\`deleg8 merge ${batch}\`, which leaves out doubted, rejected and unfinished work`;
}

/** What a merge put into the user's files is hard to tell from their own edits there. */
function seeLanded(name: string, agents: ReportRow[]): string | false {
  const isThere = agents.some(({ group, removed, merged }) => group === "landed" && !removed && merged);
  return isThere && `- See it: \`deleg8 output ${name} --format landed\``;
}

function doubtLines({ agent_id, needs }: ReportRow, doubt: Doubt): string[] {
  const { files = [], at = files } = doubt;
  // With a name that a shell or Markdown would read otherwise, the command shows the whole diff.
  const only = files.length <= NAMED && files.every((file) => /^[\w.][\w./@+-]*$/.test(file)) ? files : [];
  const command = [`deleg8 output ${agent_id} --format diff`, ...only].join(" --files ");
  const where = [...bullets(["At", someOf(at, NAMED)]), ...(needs ? [`- See it: \`${command}\``] : [])];
  return [...bullets(["Doubt", doubtText(doubt)]), ...where.map(indented)];
}

/** What there is to look at. */
function remarks(agent: ReportRow): string[] {
  const { question, finding, group } = agent;
  return [
    ...(agent.doubts ?? []).flatMap((doubt) => doubtLines(agent, doubt)),
    ...bullets(
      ["Question", question],
      ["Finding", finding],
      ["Why", !question && agent.error],
      ["Check", agent.checks?.map(({ command, output }) => `${command}: ${output}`).join("; ")],
      ["Not offered for merging", agent.held_back],
      ["Deleted", someOf(agent.deleted_files ?? [])],
      ["Dependencies", agent.needs_install && "changed, so run your install if you have not yet"],
      ["Changed, perhaps by another", agent.unattributed_files?.join(", ")],
      ["Violation", agent.violations?.[0]],
      ["Message", agent.messages?.[0]],
      ["Handed over", agent.fallback],
      ["Now", nowText(agent)],
      ["Reply", group === "unchanged" && agent.text],
    ),
  ];
}

function headOf(agent: ReportRow): string {
  const { outcome, ended, tries = 1, pr, branch, machine, resumed } = agent;
  const facts = dotted(
    outcome !== "completed" && outcome,
    sizeText([agent]),
    tries > 1 && `${tries} tries`,
    agent.model,
    verdictText(agent),
    costText(agent.usage),
    pr ? `${pr.url} (${pr.state})` : branch && `on the branch ${branch}`,
    machine && `on ${machine}`,
    resumed && `went on after ${resumed === 1 ? "a crash" : `${resumed} crashes`}`,
    agent.removed && "removed",
    !agent.batch && ended && localTime(ended),
  );
  return `- **${plain(agent.agent_id)}** · ${plain(facts)}`;
}

function entry(agent: ReportRow): string {
  const { changed, changed_files = [], question, group, text } = agent;
  const more = changed - changed_files.length;
  const step = nextStep(agent);
  const details = lines(
    bullets(["Asked", agent.task]),
    remarks(agent),
    bullets(
      ["Reply", !question && group !== "unchanged" && text],
      ["Changed", changed_files.join(", ") + (more > 0 ? ` and ${more} more` : "")],
    ),
    seeLanded(agent.agent_id, [agent]),
    step && `- Next: ${step}`,
  );
  return lines(headOf(agent), indented(details));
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

/** A batch's agents in one section. Past `most`, an agent is listed only if it has something new to look at. */
function batchEntry(batch: string, agents: ReportRow[], most: number): string {
  const together = (rows: ReportRow[]): string => plain(dotted(sizeText(rows), costText(totalOf(rows))));
  const all = agents.map((agent) => ({ agent, said: agent.plain ? "" : lines(remarks(agent)) }));
  const firsts = new Set(
    Map.groupBy(all, ({ said }) => said)
      .values()
      .map(([first]) => first),
  );
  const { listed = [], folded = [] } = Object.groupBy(all, (each) =>
    agents.length <= most || (each.said && firsts.has(each)) ? "listed" : "folded",
  );
  const sharedStep = agents.map(nextStep).find((step) => step?.includes(` ${batch}\``));
  const rows = listed.map(({ agent, said }) => {
    const step = nextStep(agent);
    return lines(headOf(agent), indented(lines(said, step && step !== sharedStep && `- Next: ${step}`)));
  });
  const rest = folded.map(({ agent }) => agent);
  const why = folded.some(({ said }) => said) ? "nothing else" : "nothing";
  const names = rest.map(({ agent_id }) => agent_id);
  const details = lines(
    bullets(["Asked, of the first", agents[0]?.task]),
    rows,
    rest.length && [
      `- ${rest.length} with ${why} to look at · ${together(rest)}`,
      `  - ${plain(someOf(names, NAMED))}. \`deleg8 report --batch ${batch}\` lists each`,
    ],
    seeLanded(batch, agents),
    sharedStep && `- Next: ${sharedStep}`,
  );
  return lines(`- **${plain(batch)}** · ${counted(agents.length, "agent")} · ${together(agents)}`, indented(details));
}

function costSection({ since, usage, usage_by_model = [], usage_by_day = [] }: Report): string | undefined {
  if (!usage || usage_by_model.length === 0) return undefined;
  const models = usage_by_model.map(
    ({ backend, model, usage }) =>
      `- ${plain(dotted(backend, model) || "Model not recorded")}: ${plain(usageText(usage))}`,
  );
  const days = (since ? usage_by_day : usage_by_day.slice(-DAYS)).map(
    ({ day, usage }) => `- ${day}: ${plain(usageText(usage))}`,
  );
  const byDay = days.length < usage_by_day.length ? `Cost by day, the last ${DAYS}` : "Cost by day";
  return `## Cost by model\n\n${lines(models)}\n\n## ${byDay}\n\n${lines(days)}`;
}

export function reportText(report: Report, most: number): string {
  const { project, since, agents, usage } = report;
  const groups = [...Map.groupBy(agents, ({ group }) => group)];
  const sections = groups.map(([group, rows]) => {
    const entries = [...Map.groupBy(rows, (agent) => agent.batch ?? agent)].flatMap(([batch, members]) =>
      typeof batch === "string" && members.length > 1 ? batchEntry(batch, members, most) : members.map(entry),
    );
    return `## ${GROUP_TITLES[group]} (${rows.length})\n\n${lines(entries)}`;
  });
  const needing = agents.filter(({ needs }) => needs).length;
  const summary = dotted(
    `${counted(agents.length, "agent")}${since ? ` since ${localTime(since)}` : ""}`,
    needing ? `${needing} need${needing === 1 ? "s" : ""} you` : "nothing needs you",
    usageText(usage),
  );
  const counts = dotted(...groups.map(([group, { length }]) => `${GROUP_TITLES[group]}: ${length}`));
  return [`# ${plain(project)}`, summary, groups.length > 1 && counts, ...sections, costSection(report)]
    .filter(Boolean)
    .join("\n\n");
}

export async function report({
  since,
  batch,
  json,
}: {
  since?: string;
  batch?: string;
  json?: boolean;
}): Promise<void> {
  const input = { since: since === undefined ? undefined : sinceOf(since), batch };
  const result = await new Client({ whole: true }).call("report", input);
  await print(json ? JSON.stringify(result) : reportText(result, batch ? Infinity : LISTED));
}
