import { existsSync, lstatSync, readdirSync, rmdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { BUILT_IN } from "../../registry/config/programs.ts";
import { namesIn } from "../../registry/files.ts";
import { Refusal } from "../../registry/refusal.ts";
import { type Home, STATE_NAMES, storeFile } from "../../registry/schemas/home.ts";
import type { UninstalledAgent, UninstallResult } from "../../registry/schemas/results.ts";
import { Client } from "../client/client.ts";
import { stopDaemon } from "./daemon.ts";
import { print, table } from "./terminal.ts";
import { withExample } from "./tools.ts";

interface Removal extends UninstallResult {
  home: string;
  removed: boolean;
  /** What is still in the home. */
  left?: string[];
}

/** SQLite and the log put files beside their own, such as `store.sqlite-wal`. */
const isStateFile = (name: string): boolean =>
  STATE_NAMES.some((own) => name === own || name.startsWith(`${own}-`) || name.startsWith(`${own}.`)) ||
  /^(daemon\.mark|page-\d+\.html)$/.test(name);

/** The home may be a folder that the user chose, so only what deleg8 is known to make goes. Gives the rest. */
function clearHome(home: Home): string[] {
  const copies = join(home.root, "copies");
  const own: Record<string, (name: string, path: string) => boolean> = {
    [home.sockets]: (_, path) => lstatSync(path).isSocket(),
    [home.backends]: (name) => BUILT_IN.some((backend) => backend === name),
    [copies]: (_, path) => existsSync(join(path, "fences")),
    // Removing each agent has removed its own files.
    [home.worktrees]: () => false,
    [join(home.root, "snapshots")]: () => false,
    // What was set aside exists nowhere else.
    [join(home.root, "aside")]: () => false,
    [home.content]: (name) => /^([\da-f]{40}\b|draft-)/.test(name),

    [home.state]: isStateFile,
    [home.root]: () => false,
  };
  for (const [folder, isOwn] of Object.entries(own)) {
    for (const name of namesIn(folder)) {
      if (isOwn(name, join(folder, name))) rmSync(join(folder, name), { recursive: true, force: true });
    }
    if (lstatSync(folder, { throwIfNoEntry: false })?.isDirectory() && !readdirSync(folder).length) rmdirSync(folder);
  }
  const left = Object.keys(own).flatMap((folder) => namesIn(folder).map((name) => join(folder, name)));
  return left.filter((path) => !(path in own));
}

async function uninstall(yes: boolean): Promise<Removal> {
  // A call resumes its project's waiting turns and reaps its agents, so this one comes from no project.
  const client = new Client({ whole: true, folder: "/" });
  const { home } = client;
  const used = existsSync(storeFile(home));
  const { agents } = used ? await client.call("uninstall", { yes }) : { agents: [] };
  if (!yes || agents.some(({ error }) => error)) return { home: home.root, agents, removed: false };

  await stopDaemon(false);
  const { takeLock } = await import("../lock.ts");
  using lock = used ? takeLock(home) : null;
  if (lock === undefined)
    throw new Refusal("busy", "A client has started the daemon again. Close it, and run this once more.");
  return { home: home.root, agents, removed: true, left: clearHome(home) };
}

function describe({ error, branch, unmerged, worktree }: UninstalledAgent): string {
  if (error) return error;
  if (branch) return `unmerged work kept on the branch ${branch}`;
  return unmerged ? `UNMERGED WORK in ${worktree}` : "";
}

function render({ home, agents, removed, left = [] }: Removal, yes: boolean): string {
  const rows = agents
    .toSorted((a, b) => Number(!describe(a)) - Number(!describe(b)))
    .map((agent) => [agent.project, agent.agent_id, yes && !agent.error ? "removed" : agent.state, describe(agent)]);
  const listing = rows.length ? table([["PROJECT", "AGENT", "STATE", "NOTE"], ...rows]) : "There are no agents.";
  if (!yes) {
    return `${listing}\n\nNothing was changed. With --yes, every agent is stopped and removed, unmerged work is kept on branches, and deleg8's files in ${home} are deleted. No turn can be undone afterwards.`;
  }
  if (!removed) {
    return `${listing}\n\nSome agents could not be removed, so ${home} was kept. Mend the errors, or move those agents' folders out of ${join(home, "worktrees")}, and run this again.`;
  }
  return [
    `${listing}\n\ndeleg8's files in ${home} are gone.`,
    ...left.map((path) => `Left for you to look at: ${path}`),
    "To remove the program: `claude plugin uninstall deleg8`, `npm uninstall -g deleg8` or `bun remove -g deleg8`.",
  ].join("\n");
}

export function addUninstall(program: Command): void {
  withExample(program.command("uninstall"), "uninstall --yes")
    .summary("Remove all that deleg8 made, in every project")
    .description("List every project's agents and unmerged work. With --yes, remove all that deleg8 made.")
    .option("--yes", "Stop and remove the agents, keep unmerged work on branches, and delete deleg8's state")
    .option("--json", "Print the result as JSON")
    .action(async ({ yes = false, json }: { yes?: boolean; json?: boolean }) => {
      const report = await uninstall(yes);
      if (yes && !report.removed) process.exitCode = 1;
      await print(json ? JSON.stringify(report) : render(report, yes));
    });
}
