import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { isSecretName } from "../../registry/secret-values.ts";
import { openDatabase } from "../../registry/store/database.ts";
import { MOST_RESUMES } from "../../registry/turns/resume.ts";
import { fileOf } from "./model.ts";
import { numbersIn } from "./story.ts";
import { USERS_FOLDER } from "./user.ts";

const open = ({ home }) => openDatabase(join(home.state, "store.sqlite"));

/** Removing an agent removes its turns, so triggers keep a copy of how each one went. One that has ended may be saved again. */
export function watchTurns(world) {
  using database = open(world);
  database.run(`
    CREATE TABLE audit (id INTEGER PRIMARY KEY, prompt, started, delivered, result, ended);
    CREATE TRIGGER accepted AFTER INSERT ON turns BEGIN
      INSERT INTO audit (id, prompt) VALUES (new.id, new.record ->> '$.prompt.text');
    END;
    CREATE TRIGGER moved AFTER UPDATE ON turns BEGIN
      UPDATE audit SET delivered = delivered OR new.phase = 'delivered', result = new.record -> 'result',
        started = new.record ->> 'number',
        ended = iif(new.phase = 'ended', ifnull(ended, unixepoch('subsec') * 1000), NULL) WHERE id = new.id;
    END`);
}

/** With no `watcher`, what the user saves during a command cannot be told from what the command wrote. */
export function auditMessages(world, story, { watcher }) {
  using database = open(world);
  const turns = Map.groupBy(database.query("SELECT * FROM audit").all(), ({ prompt }) => numbersIn(prompt)[0]);
  for (const message of story.messages) {
    const { text, agent, acknowledged, refused, seen, starts } = message;
    const [turn, ...more] = turns.get(message.number) ?? [];
    const { outcome, ...result } = JSON.parse(turn?.result ?? "{}");
    // A steered message stays in the conversation of the turn that took it, which may go on after a crash.
    const resumed = /steered in/.test(result.error) ? MOST_RESUMES : (result.resumed ?? 0);
    story.require(starts <= 1 + resumed && more.length === 0, `ran twice: ${text}`);
    story.require(turn || !acknowledged, `lost: ${text} was acknowledged and never stored`);
    story.require(!seen || !refused || /was removed before/.test(refused), `ran though refused: ${text}: ${refused}`);
    if (!turn) continue;
    const asked = story.enders.some(
      (ender) =>
        (ender.agent ?? agent) === agent &&
        (ender.evenQueued || turn.started || turn.delivered) &&
        ender.from <= turn.ended + 1 &&
        turn.ended - 1 <= ender.to,
    );
    story.require(turn.ended, `lost: ${text} never ended`);
    story.require(
      outcome !== "aborted" || asked || message.cancelled,
      `lost: ${text} was aborted, which nobody asked for`,
    );
    story.require(outcome !== "interrupted" || turn.delivered, `lost: ${text} was cut before it was delivered`);
    story.require(outcome !== "completed" || seen, `false completed: the model never saw ${text}`);
    story.requireTrue({ agent_id: text, outcome, text: result.text });
    const users = [result.changed ?? [], result.unattributed ?? []]
      .flat()
      .filter((file) => file.startsWith(USERS_FOLDER));
    story.require(!watcher || users.length === 0, `${text} is credited with the user's ${users}`);
    message.outcome = outcome;
    story.note(`${text} ended ${outcome}: ${result.error ?? ""}`);
  }
}

/** With every agent removed, each edit is in the user's files, on a branch or set aside, and no worktree is left. */
export function auditFiles(world, story, usersFiles) {
  const branches = world.git("for-each-ref", "--format=%(refname)", "refs/heads/deleg8").split("\n").filter(Boolean);
  // In its own worktree an agent may stash its files, and a stash holds the untracked ones in a parent.
  const objects = branches.flatMap((branch) => world.git("rev-list", "--objects", branch).split("\n"));
  const setAside = [...new Bun.Glob("aside/**/work/**").scanSync(world.home.root)];
  const kept = [...objects, ...setAside].map((line) => line.toLowerCase());
  for (const message of story.messages.filter(({ wrote, mayBeUndone }) => wrote && !mayBeUndone)) {
    const file = fileOf(message);
    const delivered = [file, file.replace(".txt", ".TXT")].find(world.exists);
    const whole = delivered
      ? world.read(delivered) === `${message.number}\n`
      : kept.some((line) => line.endsWith(file));
    story.require(whole, `lost edit: ${file} of ${message.agent}`);
  }
  for (const [file, content] of Object.entries(usersFiles))
    story.require(world.exists(file) && world.read(file) === content, `lost edit: the user's ${file}`);
  const left = [...readdirSync(world.home.worktrees), ...world.git("worktree", "list").split("\n").slice(1)];
  story.require(left.length === 0, `worktrees left: ${left}`);
}

export function auditSecrets({ home, env }, story) {
  const keys = Object.entries(env).filter(([name]) => isSecretName(name));
  for (const file of new Bun.Glob("**").scanSync({ cwd: home.root, dot: true, absolute: true })) {
    const content = readFileSync(file);
    for (const [name, key] of keys) story.require(!content.includes(key), `${name} is in ${file}`);
  }
}

export function auditLog(file, story) {
  for (const [line] of readFileSync(file, "utf8").matchAll(/unexpected error.*/g))
    story.require(false, `the daemon logged ${line}`);
}
