import { cpSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { findTagged } from "../../registry/processes/tags.ts";
import { reach } from "../../server/client/connect.ts";
import { logFile } from "../../server/home.ts";
import * as protocol from "../../server/protocol.ts";
import { eventually, runningWith } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";
import { auditFiles, auditLog, auditMessages, auditSecrets, watchTurns } from "./audit.ts";
import { cliClient, mcpClient } from "./clients.ts";
import { dice } from "./dice.ts";
import { chaoticModel, DEPENDENCY, LOCKED } from "./model.ts";
import { act } from "./orchestrator.ts";
import { Story } from "./story.ts";
import { savingUser } from "./user.ts";

const USERS_FILES = {
  "README.md": "# edited, and not committed\n",
  "untracked.txt": "only here\n",
  "build/model.ckpt": "ignored, and only here\n",
  [DEPENDENCY]: "as installed\n",
};
const CONFIG = { max_running: 4, timeout_ms: 5000, release_ms: 4000, exclusive: [{ pattern: LOCKED }] };
const SETTLE_MS = 120_000;

/** Ends a process that this run's daemon has just named, unless it has ended by itself. */
export function signal(pid, name) {
  try {
    return pid && process.kill(pid, name);
  } catch {
    return false;
  }
}

async function killDaemon({ home }, story, how) {
  const connection = await reach(home);
  const { pid } = (await connection?.sendRequest(protocol.status, {}).catch(() => {})) ?? {};
  connection?.end();
  if (!pid) return;
  const tag = await Bun.file(join(home.state, "daemon.tag"))
    .text()
    .catch(() => "");
  if (!tag || !signal(pid, how)) return;
  story.fault(`daemon: ${how}`, pid);
  await eventually(async () => (await findTagged(tag)).length === 0).catch(async () =>
    story.require(false, `orphans of the daemon ${pid}: ${await findTagged(tag)}`),
  );
}

async function strike(world, clients, random, story) {
  await Bun.sleep(random.below(1500));
  const [target, index] = [random.weighted({ agent: 7, client: 6, SIGKILL: 3, SIGTERM: 1 }), random.below(1000)];
  if (target === "client") {
    if (await clients[index % clients.length].kill()) story.fault("client killed", index % clients.length);
  } else if (target === "agent") {
    const { agents = [] } = await world.call("list").catch(() => ({}));
    const hosted = agents.filter(({ pid }) => pid);
    const { pid, agent_id } = hosted[index % hosted.length] ?? {};
    if (signal(pid, "SIGKILL")) story.fault("agent killed", `${agent_id} ${pid}`);
  } else await killDaemon(world, story, target);
}

/** With the faults over, all that was accepted ends, no lock is held, and stopping leaves nothing running. */
async function settle(world, story, detached) {
  const busy = async () => (await world.call("list", { states: ["running", "queued"] })).agents;
  await eventually(async () => (await busy()).length === 0, SETTLE_MS).catch(async () =>
    story.require(false, `stuck: ${JSON.stringify(await busy())}`),
  );
  const last = story.newMessage({ agent: "last", kind: "locks" });
  const input = { agent_id: "last", initial_prompt: last.text, timeout_ms: SETTLE_MS };
  const exclusive = [{ pattern: LOCKED, wait: false }];
  const { outcome, violations } = await world.call("spawn", { ...input, exclusive });
  story.require(outcome === "completed" && !violations, `stuck lock: ${outcome} ${violations}`);
  for (const { agent_id, error } of (await world.call("stop", { all: true })).agents)
    story.require(!error, `${agent_id} cannot be stopped: ${error}`);
  story.require(runningWith(detached).length === 0, `orphans after stop: ${runningWith(detached)}`);
}

export function keepEvidence(world, story) {
  const folder = mkdtempSync(join(tmpdir(), "deleg8-chaos-"));
  cpSync(world.home.state, folder, { recursive: true });
  writeFileSync(join(folder, "story.log"), story.lines.join("\n"));
  return folder;
}

/**
 * Clients call every tool at random until `faults` faults have struck, or something has gone wrong. `likeMac` turns the
 * watcher off, and uses a disk that ignores case.
 */
export async function chaos({ seed, faults, backends, likeMac = false }) {
  const story = new Story();
  const detached = `sleep 900.${process.pid}${seed}`;
  await using world = await startWorld({
    backends: [...new Set(backends)],
    config: { ...CONFIG, default_backend: backends[0], watcher: !likeMac },
    ignoreCase: likeMac,
    files: { "README.md": "# committed\n", ".gitignore": "build\nnode_modules\n", "work/.keep": "" },
  });
  world.write(USERS_FILES);
  Object.assign(world.model, { recording: false, otherwise: chaoticModel(story, detached) });
  watchTurns(world);

  const [first, second] = [mcpClient(world), mcpClient(world)];
  // A window has several calls under way at once.
  const clients = [first, first, first, second, second, cliClient(world)];
  let over = false;
  const repeat = async (step) => {
    while (!over) await step();
  };
  const actors = clients.map((client, index) => {
    const random = dice(seed, index);
    return repeat(() =>
      act(`client ${index}`, client, random, story, backends).then(() => Bun.sleep(random.below(500))),
    );
  });
  const user = savingUser(world, story, dice(seed, "user"));
  actors.push(repeat(user.save));
  const random = dice(seed, "faults");
  while (story.faultCount < faults && story.problems.length === 0) await strike(world, clients, random, story);
  over = true;

  try {
    await Promise.race([Promise.all(actors), eventually(() => over === "settled" || story.problems.length, Infinity)]);
    over = "settled";
    await settle(world, story, detached);
    auditMessages(world, story, { watcher: !likeMac });
    auditFiles(world, story, USERS_FILES);
    user.audit();
    auditSecrets(world, story);
    auditLog(logFile(world.home), story);
  } catch (error) {
    story.require(false, error.stack);
  }
  return { story, evidence: story.problems.length ? keepEvidence(world, story) : undefined };
}
