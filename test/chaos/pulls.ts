import { logFile } from "../../server/home.ts";
import { startGitea } from "../forge/gitea.ts";
import { shell } from "../support/model/server.ts";
import { eventually, isAlive } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";
import { auditLog, auditSecrets } from "./audit.ts";
import { keepEvidence, signal } from "./chaos.ts";
import { dice } from "./dice.ts";
import { daemonOf, turns } from "./night.ts";
import { Story } from "./story.ts";

/** It keeps no state, so it answers the same however often a crash has it asked. */
function pullsModel({ text, results }) {
  const [, number] = /pull-item-(\d+)/.exec(text);
  if (results.some((result) => result.includes("wrote-it"))) return `done ${number}`;
  return shell(`echo ${number} > ${number}.txt && printf wrote-%s it`);
}

/** A batch opens a pull request for each item on a real Gitea, while the daemon is killed and no one calls. */
export async function pulls({ seed, size, kills, backend }) {
  const story = new Story();
  const random = dice(seed, "pulls");
  await using gitea = await startGitea();
  await using world = await startWorld({ backends: [backend], config: { default_backend: backend, max_running: 2 } });
  await gitea.host(world);
  Object.assign(world.model, { recording: false, otherwise: pullsModel });
  const items = Array.from({ length: size }, (_, number) => `${number}`);
  const { code, stderr } = await world.cli([
    ...["spawn", "night", "Do pull-item-{item}.", ...items.flatMap((item) => ["--each", item]), "--background"],
    ...["--verify", "test -s {item}.txt", "--merge", JSON.stringify({ pr: true, branch: "item/{item}" })],
  ]);
  story.require(code === 0, stderr);

  const open = () => turns(world, "phase != 'ended'");
  const isLanding = () => turns(world, "phase != 'ended' AND record ->> 'stage' = 'landing'").length > 0;
  while (story.faultCount < kills && open().length > 0) {
    await eventually(() => isLanding() || open().length === 0);
    if (story.faultCount > 0) await Bun.sleep(random.below(2000));
    const { pid } = daemonOf(world);
    const name = random.weighted({ SIGKILL: 5, SIGTERM: 2 });
    // A turn is given up at its third crash, so none that has had two is struck.
    if (!isLanding() || open().some(({ resumed }) => resumed >= 2) || !signal(pid, name)) continue;
    story.fault(`daemon: ${name}`, pid);
    await eventually(() => !isAlive(pid));
  }
  await eventually(() => open().length === 0, 60_000 * size);

  const opened = [];
  for (let page = 1; opened.length === (page - 1) * 50; page++)
    opened.push(...(await gitea.api(`GET /repos/me/project/pulls?state=all&limit=50&page=${page}`)));
  world.git("fetch", "-q", "origin");
  for (const [item, { outcome, error }] of turns(world).entries()) {
    story.newMessage({ outcome });
    story.require(outcome === "completed", `${item} ended ${outcome}: ${error}`);
    if (outcome !== "completed") continue;
    const own = opened.filter(({ head }) => head.ref === `item/${item}`);
    story.require(own.length === 1, `${item} has ${own.length} pull requests`);
    const pushed = world.git("log", "--format=", "--name-only", `main..origin/item/${item}`).trim();
    story.require(pushed === `${item}.txt`, `the commits of ${item} change ${pushed}`);
    const { pr } = await world.call("status", { agent_id: `night-${item}` });
    story.require(pr?.url === own[0]?.html_url, `${item} names the pull request ${pr?.url}`);
  }
  story.require(story.messages.length === size, `${story.messages.length} turns ran`);
  auditSecrets({ ...world, env: { ...world.env, FORGE_TOKEN: gitea.tokens.me } }, story);
  auditLog(logFile(world.home), story);
  return { story, evidence: story.problems.length ? keepEvidence(world, story) : undefined };
}
