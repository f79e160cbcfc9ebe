import type { Overview, OverviewRow } from "../../registry/schemas/page.ts";
import { duration } from "../../registry/text.ts";
import { type Client, ifNoDaemon } from "../client/client.ts";
import { lines } from "./facts.ts";
import { type Picture, Screen } from "./screen.ts";
import { print, table } from "./terminal.ts";
import { viewer } from "./viewer.ts";
import { costText, dotted, fleetText, nowText, toneOf, unlisted } from "./words.ts";

const MOST_AGENTS = 1000;
const TICK_MS = 1000;

function next(client: Client, after: Overview | undefined): Promise<Overview> {
  return client.call("overview", { seen: after?.version, most: MOST_AGENTS });
}

const doing = (agent: OverviewRow): string => nowText(agent) || (agent.outcome ?? "");

function agentTable({ agents }: Overview): string {
  const rows = agents.map((agent) => {
    const time = duration(Math.max(Date.now() - agent.since, TICK_MS));
    return [agent.agent_id, agent.state, time, costText(agent.usage), agent.model, doing(agent)];
  });
  return table([["AGENT", "STATE", "FOR", "COST", "MODEL", "NOW"], ...rows]);
}

function headline(view: Overview): string {
  return dotted(fleetText(view), unlisted(view) && `${unlisted(view)} not listed`);
}

function picture(view: Overview | undefined): Picture {
  if (!view) return { head: [{ text: "The daemon is not running. Waiting for it.", tone: "waiting" }], rows: [] };
  const [heading = "", ...rows] = agentTable(view).split("\n");
  return {
    head: [{ text: dotted(headline(view), view.project) }, { text: heading, tone: "quiet" }],
    rows: view.agents.map((agent, index) => ({ text: rows[index] ?? "", tone: toneOf(agent) })),
  };
}

async function onTerminal(client: Client): Promise<void> {
  let view: Overview | undefined = await next(client, undefined);
  const screen = new Screen(() => picture(view));
  setInterval(() => screen.draw(), TICK_MS);
  try {
    for (;;) {
      screen.draw();
      if (!view) await Bun.sleep(TICK_MS);
      view = await next(client, view).catch(ifNoDaemon);
    }
  } finally {
    // The live view's screen is left first, or an error's message would vanish with it.
    screen.close();
  }
}

function changes(before: Overview, view: Overview): string {
  const line = (agent: OverviewRow): string => `${agent.agent_id}: ${dotted(agent.state, doing(agent))}`;
  const known = new Set(before.agents.map(line));
  const present = new Set(view.agents.map(({ key }) => key));
  const removed = unlisted(view) ? [] : before.agents.filter(({ key }) => !present.has(key));
  return lines(
    view.agents.map(line).filter((text) => !known.has(text)),
    removed.map(({ agent_id }) => `${agent_id}: removed`),
  );
}

/** The table once and then a line for each change, until no agent is busy. */
async function inPipe(client: Client, json: boolean): Promise<void> {
  let view = await next(client, undefined);
  await print(json ? JSON.stringify(view) : lines(headline(view), agentTable(view)));
  while (view.counts.running + view.counts.queued > 0) {
    const before = view;
    view = await next(client, before);
    await print(json ? JSON.stringify(view) : changes(before, view));
  }
}

export async function watch({ json = false }: { json?: boolean }): Promise<void> {
  const { passive, starting } = await viewer();
  // A pipe has nobody to wait for a stopped daemon, so there the stop is an error.
  await (process.stdout.isTTY && !json ? onTerminal(passive) : inPipe(starting, json));
}
