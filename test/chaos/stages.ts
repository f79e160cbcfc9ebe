import { Database } from "bun:sqlite";
import { readdirSync } from "node:fs";
import { storeFile } from "../../registry/schemas/home.ts";
import { logFile } from "../../server/home.ts";
import { APPROVE, isReviewer, reject } from "../pipeline/cast.ts";
import { fixtures } from "../support/backends/index.ts";
import { shell } from "../support/model/server.ts";
import { eventually, isAlive } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";
import { auditLog, auditSecrets, watchTurns } from "./audit.ts";
import { keepEvidence, signal } from "./chaos.ts";
import { dice } from "./dice.ts";
import { daemonOf, turns } from "./night.ts";
import { Story } from "./story.ts";

const KINDS = ["approved", "mended", "escalated"];
const ROUNDS = { approved: 1, mended: 2, escalated: 1 };
const itemOf = (text) => /stage-item-(\w+)-(\d+)/.exec(text).slice(1);

/** It keeps no state, so it answers the same however often a crash has it asked. */
function stagesModel(strong) {
  return (request) => {
    const { text, model, results } = request;
    const [kind, number] = itemOf(text);
    if (isReviewer(request)) return text.includes("+good") ? APPROVE : reject("Only a draft.");
    if (kind === "escalated" && !strong.endsWith(model)) return "I cannot.";
    const content = kind === "mended" && !text.includes("Only a draft.") ? "draft" : "good";
    if (results.some((result) => result.includes(`wrote-${content}`))) return `done ${number}`;
    return shell(`echo ${content} > ${kind}-${number}.txt && printf wrote-%s ${content}`);
  };
}

function query({ home }, sql) {
  using database = new Database(storeFile(home), { readonly: true });
  database.run("PRAGMA busy_timeout = 10000");
  return database.query(sql).all();
}

/** A batch goes through review and escalation while the daemon and the backend are killed, and no one calls. */
export async function stages({ seed, size, kills, backend }) {
  const story = new Story();
  const random = dice(seed, "stages");
  const { model, otherModel: strong } = fixtures[backend];
  const config = { default_backend: backend, max_running: 2, trials: false };
  await using world = await startWorld({ backends: [backend], config });
  const answer = stagesModel(strong);
  let asked = 0;
  world.model.recording = false;
  world.model.otherwise = (request) => {
    asked++;
    return answer(request);
  };
  await world.cli(["list"]);
  watchTurns(world);
  const items = Array.from({ length: size }, (_, number) => `${KINDS[number % KINDS.length]}-${number}`);
  const { code, stderr } = await world.cli([
    ...["spawn", "night", "Do stage-item-{item}.", ...items.flatMap((item) => ["--each", item]), "--background"],
    ...[
      "--worktree",
      "--model",
      model,
      "--escalate-model",
      strong,
      "--review",
      backend,
      "--verify",
      "test -s {item}.txt",
    ],
  ]);
  story.require(code === 0, stderr);

  const open = () => turns(world, "phase != 'ended'");
  while (story.faultCount < kills && open().length > 0) {
    // Each kill comes after some progress, and at any moment from the model's answer on.
    const due = asked + 1 + random.below(Math.ceil((8 * size) / kills));
    await eventually(() => asked >= due || open().length === 0);
    await Bun.sleep(random.below(400));
    const { pid, backends } = daemonOf(world);
    const target = random.weighted({ "daemon: SIGKILL": 5, "daemon: SIGTERM": 2, "agent killed": 3 });
    const victim = target === "agent killed" ? random.pick(backends) : pid;
    // A turn is given up at its third crash, so none that has had two is struck.
    const mayStrike = victim && open().length > 0 && open().every(({ resumed }) => resumed < 2);
    if (!mayStrike || !signal(victim, target.endsWith("SIGTERM") ? "SIGTERM" : "SIGKILL")) continue;
    story.fault(target, victim);
    await eventually(() => !isAlive(victim));
  }
  await eventually(() => open().length === 0, 60_000 * size);
  // A daemon that was killed with no turn open is not started again, so the next call's has to remove the reviewers.
  await world.cli(["list"]);
  await eventually(() => query(world, "SELECT key FROM agents").length === size);
  story.require(readdirSync(world.home.worktrees).length === 2 * size, "a reviewer's worktree is left");

  const all = Map.groupBy(query(world, "SELECT prompt, result FROM audit ORDER BY id"), ({ prompt }) =>
    itemOf(prompt).join("-"),
  );
  for (const item of items) {
    const [kind] = item.split("-");
    const [{ outcome, error, review, fallback }, ...reviews] = all.get(item).map(({ result }) => JSON.parse(result));
    story.newMessage({ outcome });
    story.require(outcome === "completed" && review?.verdict === "approve", `${item} ended ${outcome}: ${error}`);
    story.require(review?.rounds === ROUNDS[kind], `${item} counts ${review?.rounds} rounds`);
    story.require(reviews.length === ROUNDS[kind], `${item} was reviewed ${reviews.length} times`);
    story.require(!!fallback === (kind === "escalated"), `${item} was taken over: ${fallback}`);
  }
  auditSecrets(world, story);
  auditLog(logFile(world.home), story);
  return { story, evidence: story.problems.length ? keepEvidence(world, story) : undefined };
}
