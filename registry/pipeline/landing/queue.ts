import type { Fleet } from "../../agents/fleet.ts";
import { inBackground } from "../../background.ts";
import { keptIn } from "../../changes/tree.ts";
import { inWords, type Path } from "../../git/byte-paths.ts";
import { problemOf, Refusal } from "../../refusal.ts";
import type { Env } from "../../schemas/home.ts";
import type { Check } from "../../schemas/results.ts";
import type { AgentRecord } from "../../store/records.ts";
import type { Delivered, Draft, Offer } from "../../worktrees/draft.ts";
import { checkOf, DraftChecks, type MergeCheck, TargetFails, unwritable } from "./checks.ts";

/** With more different checks than this on the target, they are run only as the last of a call or a batch lands. */
const FEW_CHECKS = 8;

/** One agent's work, which must not change until it has landed or been refused. */
export interface Request {
  fleet: Fleet;
  agent: AgentRecord;
  env: Env;
  signal: AbortSignal;
  /** Without one, the work goes into the user's files. */
  branch?: string;
  message?: string;
  /** It lands even if no trial can judge it. */
  mayGoUnchecked: boolean;
  /** It has been in the queue before, and no trial could judge it. */
  isBack?: boolean;
}

export interface Landed extends Delivered {
  left: Path[];
  /** How its checks went. */
  note?: string;
  doubt?: string;
  /** The checks that were put off until the last work landed, and that earlier work has broken. */
  broken: { owner: AgentRecord; failure: Check }[];
  /** The checks of this call's or batch's earlier work that are still put off. Absent if no file changed. */
  putOff?: MergeCheck[];
}

interface Entry extends Request, PromiseWithResolvers<Landed> {
  request: Request;
  offer?: Offer;
  delivered?: Delivered;
  /** Why it is unchecked. */
  doubt?: string;
  /** Its check has been run again, since the user saved during the first. */
  wasRechecked?: boolean;
}

const queues = new Map<string, MergeQueue>();

/** Puts work into its target's queue. Requests that are made at once are checked together, in their order. */
export function land(request: Request): Promise<Landed> {
  const name = `${request.agent.spec.place.project.root}\0${request.branch ?? ""}`;
  return queues.getOrInsertComputed(name, () => new MergeQueue(request.fleet, () => queues.delete(name))).add(request);
}

function turnAway({ fleet: { store }, agent, reject }: Entry, error: unknown): void {
  reject(error);
  if (problemOf(error).ways_out.some(({ action }) => action === "sync"))
    store.ifRoom(() => store.worktrees.update(agent.key, { isRefused: true }));
}

/**
 * Lands all the work that waits for one target, with one run of each different check. If that fails, it tries the first
 * half of the group, and so on, and lands each part that passes. It lasts until nothing waits.
 */
class MergeQueue {
  readonly #waiting = new Set<Entry>();
  /** The entries in the draft that is being checked. */
  #group: Entry[] = [];
  /** The group that has failed and is being split, the check that it failed, and whether the target has passed that since. */
  #search?: { suspects: Entry[]; check?: MergeCheck; hasPassed?: boolean };
  /** The last work could not be judged by a trial, and a group with more of the kind would only fail. */
  #oneAtATime = false;
  /** The ids of earlier work's checks that the target fails by itself. */
  readonly #failing = new Set<string>();
  readonly #landed = new Set<string>();
  #putOff: MergeCheck[] = [];

  constructor(fleet: Fleet, onEmpty: () => void) {
    const drain = async (): Promise<void> => {
      using _ = keptIn(fleet.home, fleet.store).protect();
      while (this.#waiting.size > 0) await this.#tryGroup().catch((error) => this.#groupFailed(error));
      onEmpty();
    };
    inBackground(Promise.resolve().then(drain));
  }

  add(request: Request): Promise<Landed> {
    const entry: Entry = { ...request, request, ...Promise.withResolvers() };
    const { signal } = request;
    const leave = (): unknown => this.#group.includes(entry) || this.#refuse(entry, signal.reason);
    this.#waiting.add(entry);
    signal.addEventListener("abort", leave);
    if (signal.aborted) leave();
    return entry.promise.finally(() => signal.removeEventListener("abort", leave));
  }

  #refuse(entry: Entry, error: unknown): void {
    if (this.#waiting.delete(entry)) turnAway(entry, error);
  }

  #groupFailed(error: unknown): void {
    const group = this.#group.splice(0);
    const stopped = group.filter(({ signal }) => signal.aborted);
    for (const entry of stopped) this.#refuse(entry, entry.signal.reason);
    if (stopped.length > 0) return;
    this.#search = group.length > 1 ? { suspects: group } : undefined;
    if (group.length > 1) return;
    const idOf = (entry?: Entry): unknown => entry && checkOf(entry.agent, entry.env)[0]?.id;
    const same =
      error instanceof TargetFails ? [...this.#waiting].filter((entry) => idOf(entry) === idOf(group[0])) : [];
    for (const entry of [...group, ...same]) this.#refuse(entry, error);
  }

  /** Fills `#group`. Work that conflicts with the group's waits, since that may yet be refused. */
  async #stack(): Promise<Draft | undefined> {
    const suspects = this.#search?.suspects.filter((entry) => this.#waiting.has(entry)) ?? [];
    if (suspects.length === 0) this.#search = undefined;
    const most = this.#oneAtATime ? 1 : Math.ceil(suspects.length / 2) || Infinity;
    let draft: Draft | undefined;
    for (const entry of this.#search ? suspects : [...this.#waiting]) {
      if (this.#group.length === most) break;
      if (!this.#waiting.has(entry)) continue;
      const { fleet, agent, env, branch, message = "" } = entry;
      const workspace = fleet.workspace(agent.spec.place, env);
      this.#group.push(entry);
      try {
        draft ??= await workspace.draft(branch);
        entry.offer ??= await workspace.offer(branch);
        entry.delivered = await draft.add(entry.offer, message);
      } catch (error) {
        this.#group.pop();
        if (!entry.offer || entry.signal.aborted || !this.#mayComeFromGroup(error)) this.#refuse(entry, error);
      }
    }
    return this.#group.length > 0 ? draft : undefined;
  }

  #mayComeFromGroup(error: unknown): boolean {
    const { code, subject = [] } = problemOf(error);
    const files = new Set([subject].flat());
    return this.#group.some(({ delivered }) => code !== "conflict" || delivered?.files.some((file) => files.has(file)));
  }

  /** The checks of the work that has landed since any of these agents began, and whether they were put off until now. */
  #earlierChecks(group: Entry[]): { checks: MergeCheck[]; werePutOff: boolean } {
    const [{ fleet, agent, env, branch }] = group as [Entry];
    const { agents, worktrees } = fleet.store;
    const since = Math.min(...group.map(({ agent }) => agent.created ?? 0));
    const keys = branch
      ? worktrees.committersOn(branch).values()
      : worktrees.mergedSince(agent.spec.place.project.root, since);
    const owners = [...new Set(keys)].flatMap((key) => agents.byKey(key) ?? []);
    const all = owners.flatMap((owner) => (owner.project === fleet.root ? checkOf(owner, env) : []));
    this.#putOff = [];
    if (new Set(all.map(({ id }) => id)).size <= FEW_CHECKS) return { checks: all, werePutOff: false };
    const [members, batches] = [
      new Set(group.map(({ agent }) => agent.key)),
      new Set(group.flatMap(({ agent }) => agent.spec.batch ?? [])),
    ];
    const isToCome = (batch: string): boolean =>
      fleet
        .busyIn(batch)
        .values()
        .some(({ record }) => record.spec.merge && !members.has(record.key));
    const isLast = this.#group.length === this.#waiting.size && !batches.values().some(isToCome);
    const isOurs = ({ owner }: MergeCheck): boolean =>
      this.#landed.has(owner.key) || batches.has(owner.spec.batch ?? "");
    const isDue = (check: MergeCheck): boolean => check.id === this.#search?.check?.id || (isLast && isOurs(check));
    if (!isLast) this.#putOff = all.filter(isOurs);
    return { checks: all.filter(isDue), werePutOff: true };
  }

  /** Gives the checks that earlier work has broken, or nothing if the group has changed. Rejects to refuse it. */
  async #check(group: Entry[], checks: DraftChecks): Promise<Landed["broken"] | undefined> {
    const [first] = group as [Entry];
    const earlier = this.#earlierChecks(group);
    const own = new Map(group.flatMap(({ agent, env }) => checkOf(agent, env)).map((check) => [check.id, check]));
    const all = new Map([
      ...earlier.checks.filter(({ id }) => !this.#failing.has(id)).map((check) => [check.id, check] as const),
      ...own,
    ]);
    const broken: Landed["broken"] = [];
    const search = this.#search;
    const failedLast = ({ id }: MergeCheck): number => Number(id === search?.check?.id);
    for (const check of [...all.values()].sort((a, b) => failedLast(b) - failedLast(a))) {
      let failure = await checks.combined(check);
      const passedBefore = !!(failedLast(check) && search?.hasPassed);
      if (!failure && search && failedLast(check)) search.hasPassed = true;
      if (!failure) continue;
      const without = !own.has(check.id) && !passedBefore && (await checks.alone(check));
      if (without) {
        this.#failing.add(check.id);
        if (earlier.werePutOff) broken.push({ owner: check.owner, failure: without });
        continue;
      }
      if (this.#group.length > 1) {
        this.#search = { suspects: this.#group, check, hasPassed: passedBefore || !own.has(check.id) };
        return undefined;
      }
      failure = await checks.combined(check);
      if (!failure) continue;
      if (!own.has(check.id)) throw checks.refusal(failure, check.owner.name);
      const blame = checks.blame.bind(checks, check, failure, passedBefore);
      // Unless the target is known to pass, what is found decides about the other work too.
      if (passedBefore && !first.isBack) return this.#blameAside(first, blame);
      this.#goUnchecked(first, await blame());
    }
    for (const id of own.keys()) this.#failing.delete(id);
    return broken;
  }

  /** The rest of the queue goes on while `blame` runs its trial. Unless that refuses the work, it queues again. */
  #blameAside(entry: Entry, blame: () => Promise<unknown>): undefined {
    this.#waiting.delete(entry);
    this.#search = undefined;
    const settle = async (): Promise<Landed> => {
      using _ = keptIn(entry.fleet.home, entry.fleet.store).protect();
      await blame();
      return land({ ...entry.request, isBack: true });
    };
    settle().then(entry.resolve, (error) => turnAway(entry, error));
  }

  #goUnchecked(entry: Entry, why: string): void {
    this.#oneAtATime = true;
    entry.doubt = `Merged unchecked: ${why}`;
    if (!entry.mayGoUnchecked)
      throw new Refusal("check_failed", `Left out: ${why} To merge it anyway, name it.`, entry.agent.name);
  }

  async #tryGroup(): Promise<void> {
    for (const entry of this.#group) if (entry.signal.aborted) this.#refuse(entry, entry.signal.reason);
    this.#group = [];
    const draft = await this.#stack();
    if (!draft) return;
    this.#oneAtATime = false;
    const group = this.#group;
    const [first] = group as [Entry];
    const signal = AbortSignal.any(group.map(({ signal }) => signal));
    const checks = new DraftChecks(first.fleet, draft, signal, first.branch);
    const changing = group.filter(({ delivered }) => delivered?.files.length);
    const checking = changing.length > 0 ? this.#check(changing, checks) : Promise.resolve([]);
    const broken = await checking.catch((error) => {
      if (group.length > 1) throw error;
      this.#goUnchecked(first, unwritable(error));
      return [];
    });
    if (!broken) return;

    const saved = checks.hasRun ? await draft.savedSince() : { paths: [], overlaps: false };
    const files = inWords(saved.paths);
    if (saved.paths.length > 0 && !group.some(({ wasRechecked }) => wasRechecked)) {
      for (const entry of group) entry.wasRechecked = true;
      return;
    }
    if (saved.overlaps)
      throw new Refusal(
        "outdated",
        `Nothing was merged, because you saved these during its check, twice: ${files}. Merge again.`,
      );
    signal.throwIfAborted();
    await draft.land();

    for (const entry of group) {
      const { key, spec } = entry.agent;
      const doubt = spec.verify && spec.trials === false ? "Merged unchecked: trials is false." : entry.doubt;
      const passed = spec.verify && checks.hasRun && !doubt && `verify passed ${checks.where}.`;
      const unseen = files && `You saved these during the last check, which did not see that: ${files}.`;
      const install = entry.delivered?.needsInstall && "It changed the dependencies, so run your install.";
      const note = changing.includes(entry) ? [passed, unseen, install].filter(Boolean).join(" ") : "";
      this.#waiting.delete(entry);
      this.#landed.add(key);
      entry.resolve({
        files: [],
        ...entry.delivered,
        left: entry.offer?.left ?? [],
        note,
        doubt,
        broken: entry === group.at(-1) ? broken : [],
        putOff: changing.length > 0 ? this.#putOff : undefined,
      });
    }
  }
}
