import { textRecords } from "../git/git.ts";
import { isAncestor } from "../git/repository.ts";
import { log } from "../log.ts";
import { serially } from "../pace.ts";
import type { Env } from "../schemas/home.ts";
import { redactError } from "../secrets.ts";
import type { PullRequestRecord } from "../store/pull-requests.ts";
import { checksOn, logOf } from "./checks.ts";
import { Forge, type Pull, type User } from "./forge.ts";
import { Remote, remoteGit } from "./remote.ts";

const ROUND_MS = 60_000;
/** A look that has begun reads this many logs even on credit, or frequent looks would leave none for a log. */
const LOGS_AT_ONCE = 3;

/** What has happened to a pull request. `head` is the commit that its branch had then. */
export type News = { id: string; head: string } & (
  | { kind: "merged" | "closed" }
  | { kind: "foreign_commits" }
  | { kind: "conflict"; base: string; files: string[] }
  | { kind: "check_failed"; name: string; url?: string; log: string; failsOnBase: boolean }
);

export interface Follower {
  /** The open pull requests, or the one of them with this id. Polling ends when there are none. */
  list(id?: string): PullRequestRecord[];
  user(record: PullRequestRecord): User;
  /** Whether to look for conflicts and failed checks, which takes more requests. */
  wantsTroubles(record: PullRequestRecord): boolean;
  /** News comes again in each round, until its `id` is in the record's `told`. Store that together with its effect. */
  tell(record: PullRequestRecord, news: News[]): unknown;
}

/** The forge's word is not enough, since Gitea also calls a pull request unmergeable while it is still finding out. */
async function conflictOf({ head, base }: Pull, from: Remote, into: Remote): Promise<News | undefined> {
  const tip = (await into.branches()).tips.get(base.ref);
  if (!tip) return undefined;
  await into.fetch(base.ref, tip);
  await from.fetch(head.ref, head.sha);
  const args = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", tip, head.sha];
  const [, ...files] = textRecords(await into.git(args, { answers: [1] }));
  return files.length > 0
    ? { id: `${head.sha} conflict`, head: head.sha, kind: "conflict", base: tip, files }
    : undefined;
}

async function* newsOf(
  record: PullRequestRecord,
  pull: Pull,
  forge: Forge,
  into: Remote,
  withTroubles: boolean,
): AsyncGenerator<News> {
  const head = pull.head.sha;
  const isNew = (what: string): boolean => !record.told.includes(`${head} ${what}`);
  if (pull.state !== "open") return yield { id: pull.state, head, kind: pull.state };
  // Just after a push, the forge may still show an earlier commit.
  if (head !== record.head && (await isAncestor(into.git, head, record.head))) return;
  const from = (): Promise<Remote> => Remote.named(into.git, record.pushRemote, "push");
  if (head !== record.head && isNew("foreign")) {
    await (await from()).fetch(pull.head.ref, head);
    yield { id: `${head} foreign`, head, kind: "foreign_commits" };
  }
  if (!withTroubles) return;
  if (pull.mergeable === false && isNew("conflict")) {
    const conflict = await conflictOf(pull, await from(), into);
    if (conflict) yield conflict;
  }
  const failed = (await checksOn(forge, head)).filter(
    ({ name, state }) => state === "failed" && isNew(`check ${name}`),
  );
  const onBase = failed.length > 0 ? await checksOn(forge, pull.base.sha) : [];
  let logs = 0;
  for (const check of new Map(failed.map((each) => [each.name, each])).values()) {
    const { name, url } = check;
    const states = onBase.filter((each) => each.name === name).map(({ state }) => state);
    if (states.includes("running")) continue;
    // The rest stay untold, and so come in a later round.
    if (++logs > LOGS_AT_ONCE && !forge.account.mayPoll) return;
    const details = { name, url, log: await logOf(forge, head, check), failsOnBase: states.includes("failed") };
    yield { id: `${head} check ${name}`, head, kind: "check_failed", ...details };
  }
}

/** Looks at a project's open pull requests once a minute, or less often where that would take too many requests. */
export class Poller {
  #lookedAt = new Map<string, number>();
  #timer?: Timer;

  constructor(private readonly follower: Follower) {}

  /** Plans the next round, if none is planned. It does not keep the process alive. */
  start(): void {
    this.#timer ??= setTimeout(async () => {
      await this.poll().catch((error) => log(`following pull requests: ${redactError(error)}`));
      this.#timer = undefined;
      if (this.follower.list().length > 0) this.start();
    }, ROUND_MS).unref();
  }

  /** One round now: over the one with this id, or else all that are due. Those that have waited longest go first. */
  async poll(only?: string): Promise<void> {
    const ids = this.follower.list().map(({ id }) => id);
    this.#lookedAt = new Map(ids.map((id) => [id, this.#lookedAt.get(id) ?? 0]));
    const waited = (id: string): number => Date.now() - (this.#lookedAt.get(id) ?? 0);
    const remotes = new Map<Env, Map<string, Promise<Remote>>>();
    for (const id of only ? [only] : ids.sort((a, b) => waited(b) - waited(a))) {
      const look = async (): Promise<void> => {
        const [record] = this.follower.list(id);
        if (!record?.pull || (!only && waited(id) < ROUND_MS / 2)) return;
        const user = this.follower.user(record);
        const named = (name: string): Promise<Remote> => Remote.named(remoteGit(user.root, user.env), name, "fetch");
        const into = await remotes.getOrInsert(user.env, new Map()).getOrInsertComputed(record.baseRemote, named);
        const forge = await Forge.at(into, user);
        if (!forge?.account.mayPoll) return;
        this.#lookedAt.set(id, Date.now());
        const pull = await forge.pull(record.pull.number);
        const news = await Array.fromAsync(newsOf(record, pull, forge, into, this.follower.wantsTroubles(record)));
        if (news.length > 0) await this.follower.tell(record, news);
      };
      await serially(`look at ${id}`, look).catch((error) => log(`following a pull request: ${redactError(error)}`));
    }
  }
}
