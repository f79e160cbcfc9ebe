import type { Agent } from "../../agents/agent.ts";
import type { Call } from "../../agents/call.ts";
import type { Fleet } from "../../agents/fleet.ts";
import { isBusy } from "../../agents/lifecycle.ts";
import { userOf } from "../../agents/pull-requests.ts";
import type { Launch } from "../../backends/contract.ts";
import { inBackground } from "../../background.ts";
import type { News, Poller } from "../../forge/poller.ts";
import { newTurn } from "../../requests/messages.ts";
import type { Env } from "../../schemas/home.ts";
import type { Follow, PullRequestRecord } from "../../store/pull-requests.ts";
import type { AgentRecord } from "../../store/records.ts";
import { plain } from "../../turns/prompts.ts";
import { runnerOf } from "../../turns/runner.ts";
import { labelOf } from "../../turns/turn.ts";
import { atMost } from "../../waiting.ts";
import { expectBranch } from "../../worktrees/sync.ts";
import { askUser, mendPullRequest, type Trouble } from "./prompts.ts";

const MOST_ROUNDS = 3;
/** A look at an agent does not wait longer for its forge. */
const LONGEST_REFRESH_MS = 2000;

const byFleet = new WeakMap<Fleet, Following>();

export function followingOf(fleet: Fleet): Following {
  return byFleet.getOrInsertComputed(fleet, () => new Following(fleet));
}

/** Brings `pr.state` up to date before it is shown: one agent's, or else all that are due. */
export async function refreshPullRequests({ fleet }: Call, name?: string): Promise<void> {
  const { pullRequests } = fleet.store;
  const own = name ? pullRequests.ofAgent(fleet.lookUp(name)?.record.key ?? "") : undefined;
  const isDue = name ? own?.pull?.state === "open" : pullRequests.open(fleet.root).length > 0;
  if (isDue) await atMost(LONGEST_REFRESH_MS, (await followingOf(fleet).poller()).poll(own?.id));
}

/** Turns what happens to one project's open pull requests into turns of their authors. */
class Following {
  /** By label. They hold their callers' keys, so they are never stored. */
  readonly #launches = new Map<string, Launch>();
  #poller?: Poller;

  constructor(private readonly fleet: Fleet) {}

  /** Those that are still needed. */
  get launches(): [string, Launch][] {
    const { store, root } = this.fleet;
    if (this.#launches.size === 0) return [];
    const labels = new Set(store.pullRequests.followed(root).map(({ label }) => label));
    for (const label of this.#launches.keys()) if (!labels.has(label)) this.#launches.delete(label);
    return [...this.#launches];
  }

  #launchFor({ spec }: AgentRecord, env: Env): Launch {
    return runnerOf(spec).launch(spec.backend, { ...this.fleet, env });
  }

  /** Follows an agent's pull request with this caller's login and keys. */
  async follow({ caller: { env, window } }: Call, author: AgentRecord): Promise<void> {
    const { store } = this.fleet;
    const record = store.pullRequests.ofAgent(author.key) as PullRequestRecord;
    const launch = this.#launchFor(author, env);
    const follow: Follow = { author: author.key, label: labelOf(launch), window, rounds: 0, isOn: true };
    store.atomically(() => store.pullRequests.update(record.id, { follow }));
    this.#launches.set(follow.label, launch);
    await this.poller();
  }

  /** After a restart: goes on with the launches that were handed on, or else with the last caller's environment. */
  resume(inherited: Record<string, Omit<Launch, "home">>): void {
    const { store, root, home, env, attended } = this.fleet;
    for (const { label, author } of store.pullRequests.followed(root)) {
      const [launch, record] = [inherited[label], store.agents.byKey(author)];
      if (launch) this.#launches.set(label, { ...launch, home });
      else if (attended && record)
        inBackground(Promise.try(() => this.#launches.getOrInsertComputed(label, () => this.#launchFor(record, env))));
    }
    if (this.#launches.size > 0) inBackground(this.poller());
  }

  /** The forge's client is loaded only once a project has a pull request. */
  async poller(): Promise<Poller> {
    const { Poller } = await import("../../forge/poller.ts");
    const { fleet } = this;
    this.#poller ??= new Poller({
      list: (id) => fleet.store.pullRequests.open(fleet.root, id),
      user: ({ follow }) => userOf(fleet, this.#launches.get(follow?.label ?? "")?.env ?? fleet.env),
      wantsTroubles: (record) => this.#readyAuthor(record) !== undefined,
      tell: (record, news) => this.#tell(record.id, news).finally(() => fleet.inOneRound(() => {})),
    });
    this.#poller.start();
    return this.#poller;
  }

  #authorOf({ follow }: PullRequestRecord): Agent | undefined {
    const record = follow && this.fleet.store.agents.byKey(follow.author);
    return record && this.fleet.agent(record);
  }

  /** One that is at work may be mending the trouble, and one that has asked would take a message for the answer. */
  #readyAuthor(record: PullRequestRecord): Agent | undefined {
    const author = record.follow?.isOn && this.#launches.has(record.follow.label) ? this.#authorOf(record) : undefined;
    if (!author || author.removal !== undefined || author.turnsBlocked) return undefined;
    return isBusy(author.record.state) || author.record.outcome === "blocked" ? undefined : author;
  }

  async #tell(id: string, all: News[]): Promise<void> {
    const { store, root, env } = this.fleet;
    const read = (): PullRequestRecord | undefined => store.pullRequests.open(root, id)[0];
    const [first, before] = [all[0], read()];
    if (!first || !before?.pull) return;
    if (first.kind === "merged" || first.kind === "closed") {
      store.atomically(() =>
        store.pullRequests.update(id, { pull: before.pull && { ...before.pull, state: first.kind as "merged" } }),
      );
      const { queue } = this.#authorOf(before) ?? {};
      const ending = { outcome: "aborted", error: `Its pull request was ${first.kind}.` } as const;
      for (const turn of queue?.all ?? []) if (turn.record.merge) inBackground(queue?.stop(turn, ending));
      return;
    }
    const troubles = all.filter(
      (news): news is Trouble => news.kind === "conflict" || (news.kind === "check_failed" && !news.failsOnBase),
    );
    const base = troubles.find((trouble) => trouble.kind === "conflict")?.base;
    const worktree = this.#authorOf(before)?.workspace(env).worktree;
    if (worktree && (base || first.kind === "foreign_commits"))
      await expectBranch(worktree, { branch: before.branch, tip: first.head, base });

    // From here on nothing is awaited. A trouble that finds its author busy comes again.
    const record = read();
    const author = record && troubles.length > 0 ? this.#readyAuthor(record) : undefined;
    const told = all.filter((news) => author || !troubles.includes(news as Trouble)).map((news) => news.id);
    store.atomically(() => {
      store.pullRequests.update(id, { told: [...(record?.told ?? []), ...told] });
      if (record && author) this.#giveTurn(record, author, troubles);
    });
    author?.changed();
  }

  #giveTurn({ id, branch, pull, follow: stored }: PullRequestRecord, author: Agent, troubles: Trouble[]): void {
    const { fleet } = this;
    const follow = stored as Follow;
    const launch = this.#launches.get(follow.label) as Launch;
    const hasConflict = troubles.some(({ kind }) => kind === "conflict");
    // Only a worktree can be given the base to merge.
    const isOver = follow.rounds === MOST_ROUNDS || (hasConflict && !author.record.spec.place.worktree);
    const sender = {
      id: `${id} ${troubles[0]?.id} ${Date.now()}`,
      fleet,
      caller: { window: follow.window, env: launch.env },
    };
    const merge = { pr: true, branch, message: hasConflict ? "Merge the base branch" : "Fix a failed check" };
    // The description is made from the reply, and must go on saying what the work is.
    const summary = fleet.shownTurn(author)?.result.text;
    const message = newTurn(sender, author, plain(fleet.secrets.redact(mendPullRequest(troubles))), { merge, summary });
    if (isOver) message.result.question = fleet.secrets.redact(askUser(pull?.url ?? branch, follow.rounds, troubles));
    fleet.store.pullRequests.update(id, { follow: { ...follow, rounds: follow.rounds + 1, isOn: !isOver } });
    const turn = author.accept(message, launch);
    if (isOver) author.queue.drop({ outcome: "blocked" }, [turn]);
  }
}
