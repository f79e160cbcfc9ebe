import { Database } from "bun:sqlite";
import { readFileSync } from "node:fs";
import { storeFile } from "../../registry/schemas/home.ts";
import { logFile } from "../../server/home.ts";
import { shell } from "../support/model/server.ts";
import { eventually, isAlive } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";
import { auditLog, auditSecrets } from "./audit.ts";
import { keepEvidence, signal } from "./chaos.ts";
import { dice } from "./dice.ts";
import { Story } from "./story.ts";
import { savingUser } from "./user.ts";

const AT_ONCE = 2;
const SHARED = "work/shared";
const STUCK_MS = 180_000;

/**
 * The model for a batch: each item adds one line to its own file, and takes care not to add it twice. Those
 * that are `sharing` add one to a common file too, and settle its conflicts.
 */
function nightModel(story, onStep, sharing) {
  return async ({ text, prompt, results }) => {
    const message = story.messages[/night-item-(\d+)/.exec(text)?.[1]];
    story.require(message, "the model was asked to go on in a conversation that lacks its task");
    if (!message) return "lost";
    const { number } = message;
    // Until the model has answered, a message may be said again, as the same one.
    const saysIt = prompt.includes("night-item-") && !message.prompts.has(prompt);
    const again = saysIt && message.prompts.size > 0;
    story.require(!again || (prompt.includes("the same one") && !message.acted()), `delivered twice: ${number}`);
    message.prompts.add(prompt);
    await onStep(message);
    const syncs = text.split("could not be landed").length - 1;
    if (syncs > 0 && !results.some((result) => result.includes(`settled-${syncs}-ok`)))
      return shell(`sed -i '/^[<=>]/d' ${SHARED}; echo settled-$((${syncs}))-ok`);
    if (results.some((result) => result.includes(`wrote-${number}-ok`))) return `done ${number}`;
    const file = `work/${number}.txt`;
    const shares = sharing(number) ? `grep -qx ${number} ${SHARED} || echo ${number} >> ${SHARED};` : "";
    return shell(`test -s ${file} || echo ${number} >> ${file}; ${shares} sleep 0.2; echo wrote-$((${number}))-ok`);
  };
}

/** Asks the process table and the log, since a call to the daemon could be what keeps the work going. */
export function daemonOf({ home }) {
  const pid = Number([...readFileSync(logFile(home), "utf8").matchAll(/as process (\d+)/g)].at(-1)[1]);
  const children = Bun.spawnSync(["ps", "-A", "-o", "pid=,ppid=,args="]).stdout.toString().split("\n");
  const hosts = children.map((row) => row.trim().split(/ +/)).filter(([, parent]) => Number(parent) === pid);
  const backends = hosts.filter((row) => /app-server|rpc|acp|stream-json/.test(row.join(" ")));
  return { pid, backends: backends.map(([each]) => Number(each)) };
}

/**
 * One call hands over a batch. Then the daemon and the backends are killed, and no one calls until it has finished.
 * With `lands`, each item has a worktree and a check, and its work is merged.
 */
export async function night({ seed, size, kills, backend, lands = false }) {
  const sharing = (number) => lands && number % 2 === 0;
  const story = new Story();
  const random = dice(seed, "night");
  await using world = await startWorld({
    backends: [backend],
    config: { default_backend: backend, max_running: AT_ONCE },
    files: { [SHARED]: "" },
  });
  for (let number = 0; number < size; number++)
    story.newMessage({ prompts: new Set(), acted: () => world.exists(`work/${number}.txt`) });

  const begun = new Set();
  let [striking, lastStep] = [false, Date.now()];
  async function kill() {
    const { pid, backends } = daemonOf(world);
    const target = random.weighted({ "daemon: SIGKILL": 5, "daemon: SIGTERM": 1, "agent killed": 4 });
    const victim = target === "agent killed" ? random.pick(backends) : pid;
    // A turn is given up at its third crash, so none that has had two is struck.
    const mayStrike = openTurns(world).every(({ resumed }) => resumed < 2);
    if (mayStrike && victim && isAlive(victim) && signal(victim, target.endsWith("SIGTERM") ? "SIGTERM" : "SIGKILL")) {
      story.fault(target, victim);
      await eventually(() => !isAlive(victim));
    }
  }
  /** A second kill in a row finds the next daemon or backend while it starts. */
  async function strike() {
    striking = true;
    for (let left = random.pick([1, 2]); left > 0 && story.faultCount < kills; left--) {
      await Bun.sleep(random.below(400));
      await kill();
    }
    striking = false;
  }
  const onStep = (message) => {
    lastStep = Date.now();
    begun.add(message);
    const due = story.faultCount < Math.min(kills, ((begun.size + AT_ONCE) * kills * 1.5) / size);
    if (due && !striking) void strike();
  };
  Object.assign(world.model, { recording: false, otherwise: nightModel(story, onStep, sharing) });

  const each = story.messages.flatMap(({ number }) => ["--each", `${number}`]);
  const landing = lands ? ["--merge", "--verify", `sleep 0.2; ! grep '^<' ${SHARED}`] : [];
  const { code, stderr } = await world.cli([
    "spawn",
    "night",
    "Do night-item-{item}.",
    ...each,
    ...landing,
    "--background",
  ]);
  story.require(code === 0, stderr);
  const user = savingUser(world, story, dice(seed, "user"));
  while (story.problems.length === 0 && openTurns(world).length > 0) {
    await user.save();
    story.require(Date.now() - lastStep < STUCK_MS, "stuck: the model is no longer asked");
  }
  await eventually(() => !striking);
  if (story.problems.length > 0) return { story, evidence: keepEvidence(world, story) };

  for (const [number, { outcome, text, changed, unattributed, error }] of turns(world).entries()) {
    const file = `work/${number}.txt`;
    story.messages[number].outcome = outcome;
    story.require(outcome === "completed" && text === `done ${number}`, `${number} ended ${outcome}: ${error ?? text}`);
    story.require(world.exists(file) && world.read(file) === `${number}\n`, `lost edit: ${file}`);
    story.require(
      Bun.deepEquals([changed, unattributed], [sharing(number) ? [file, SHARED] : [file], []]),
      `${number} is credited with ${changed}`,
    );
  }
  story.require(
    story.messages.every(({ outcome }) => outcome),
    "lost: not every item has a turn",
  );
  const shared = world
    .read(SHARED)
    .split("\n")
    .filter(Boolean)
    .map(Number)
    .sort((a, b) => a - b);
  story.require(Bun.deepEquals(shared, [...story.messages.keys()].filter(sharing)), `lost or doubled lines: ${shared}`);
  user.audit();
  auditSecrets(world, story);
  auditLog(logFile(world.home), story);
  return { story, evidence: story.problems.length ? keepEvidence(world, story) : undefined };
}

export function turns({ home }, where = "true") {
  using database = new Database(storeFile(home), { readonly: true });
  database.run("PRAGMA busy_timeout = 10000");
  const rows = database.query(`SELECT record -> 'result' FROM turns WHERE ${where} ORDER BY id`).values();
  return rows.map(([json]) => ({ resumed: 0, ...JSON.parse(json) }));
}

const openTurns = (world) => turns(world, "phase != 'ended'");
