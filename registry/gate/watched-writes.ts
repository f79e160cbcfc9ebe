import type { Stats } from "node:fs";
import type { Journal, WriteOptions } from "../changes/journal.ts";
import { walk } from "../changes/tree.ts";
import { look, readText } from "../files.ts";
import { type Path, toPath, toText } from "../git/paths.ts";
import { ancestors, isWithin, shown } from "../paths.ts";
import { messageOf } from "../refusal.ts";
import type { Attempt } from "../sandbox/attempts.ts";
import { inOneMount } from "../sandbox/bubblewrap.ts";
import { type HeldCall, PROCEED } from "../sandbox/held-call.ts";
import { ERRNO } from "../sandbox/linux.ts";
import { opening, type WritePlan } from "../sandbox/plan.ts";
import { type Judge, Watch, writeEnds } from "../sandbox/watcher.ts";
import { realHome } from "./bounds.ts";
import type { Recorder, RecorderOwner } from "./recorder.ts";
import { MAY_ALLOW } from "./rules.ts";
import { setAside } from "./set-aside.ts";

/** One path that a call would change. A folder's rename has one for each end of all that is in it. */
interface Effect extends Partial<WriteOptions> {
  /** Absolute, in bytes. */
  path: Path;
  /** What is there now. */
  stats: Stats | undefined;
  isFolder: boolean;
  /** The effect at the other end of a rename, for a file that leaves. */
  destination?: Effect;
  /** It is a folder that moves with files in it, so those decide whether it may. */
  carries?: boolean;
}

const lookAt = (path: Path): Stats | undefined => look(Buffer.from(path, "latin1"));

/** Programs try these in passing and do without them, so a refusal is no news. */
function isIncidental({ act, thread, path }: HeldCall): boolean {
  if (/\/(__pycache__|_tmp_\d+_[\da-f]+)(\/|$)/.test(path)) return true;
  // Git renews the time of an object that it borrows from the user's repository, or else writes its own.
  if (act === "touch" && /\/objects\/(pack|[\da-f]{2})\/[^/]+$/.test(path)) return true;
  return path.endsWith("/index.lock") && /\0(status|diff|describe)\0/.test(readText(`/proc/${thread}/cmdline`));
}

/** Judges each write of an agent's commands as the watcher holds it, and records it in the journal. */
export class WatchedWrites implements Recorder, Judge {
  readonly #watch: Watch;
  readonly #root: Path;
  /** What its commands have made outside `own`, from the top of the tree. They may go on using it until it is set aside. */
  readonly #strays = new Set<Path>();

  constructor(
    private readonly gate: RecorderOwner,
    private readonly journal: Journal,
    private readonly isSandboxed: boolean,
  ) {
    this.#watch = new Watch(journal.tree.home, this);
    this.#root = toPath(journal.tree.root);
  }

  async wrap(): Promise<{ plan: WritePlan; launcher: string[] }> {
    const { scope, reach } = this.gate;
    const plan = scope.plan();
    this.#watch.limit(reach.limits(plan));
    // A file that `allow` names may have to be made or replaced, so its folder is left to the watcher.
    const files = scope.allowed?.paths.filter((path) => !look(path)?.isDirectory()) ?? [];
    const folders = files.flatMap((file) => ancestors(file).find(look) ?? []);
    const { root, rules, env } = scope.workplace;
    const walls = rules.sandbox === "read-only" ? plan : inOneMount(plan, root, realHome(env));
    return {
      plan: opening({ ...walls, readOnly: [...walls.readOnly, this.#watch.socket] }, folders),
      launcher: this.#watch.launcher(this.isSandboxed ? "writes" : "reads"),
    };
  }

  async startCommand(): Promise<() => void> {
    this.#watch.forgetFreeFolders();
    return () => writeEnds.settle(this);
  }

  async tidy(): Promise<void> {
    this.#watch.forgetFreeFolders();
    writeEnds.settle(this);
    // A folder may have come to be ignored since, as a tool's own is when it has written its .gitignore.
    for (const path of this.#strays) {
      const file = `${this.#root}/${path}`;
      if (!(await this.gate.scope.outside(toText(file), lookAt(file)?.isDirectory()))) this.#strays.delete(path);
    }
    const said = this.#strays.size > 0 && (await setAside(this.journal, this.#strays));
    if (said) this.gate.report(said);
  }

  close(): void {
    this.#watch.close();
    this.idle();
  }

  idle(): void {
    writeEnds.settle(this, true);
  }

  lost(why: string): void {
    this.close();
    this.gate.fail(`The watcher died (${why}), so the agent's commands were ended. Use send to go on.`);
  }

  async judge(call: HeldCall | Attempt): Promise<number> {
    if ("kind" in call)
      return this.gate.reach.permits(call) ? PROCEED : call.kind === "signal" ? ERRNO.EPERM : ERRNO.EACCES;
    writeEnds.next(call);
    const { scope } = this.gate;
    if (call.act === "unreadable") return this.#refuse(call, "", "it came from a program that runs as another user");
    const effects = await this.#effectsOf(call);
    for (const effect of effects) {
      const objection = await this.#objection(effect, call);
      if (objection) return this.#refuse(call, effect.path, objection, true);
    }
    // A program that is told that a link would cross disks makes a copy, through which it cannot change the original.
    if (call.act === "link" && call.from && (await this.#objection(this.#effect(call.from), call))) return ERRNO.EXDEV;
    const free = await scope.freeFolder(toText(call.path));
    if (free) this.#watch.free(toPath(free));
    if (call.linked) await scope.detach(toText(call.path));
    if (call.act === "touch") return PROCEED;
    return this.#record(call, effects).then(
      () => PROCEED,
      (error) => this.#refuse(call, call.from ?? call.path, `could not be kept for undo first: ${messageOf(error)}`),
    );
  }

  #effect(path: Path, more: Partial<Effect> = {}): Effect {
    const stats = lookAt(path);
    return { path, stats, isFolder: stats?.isDirectory() ?? false, ...more };
  }

  async #effectsOf({ act, path, from }: HeldCall): Promise<Effect[]> {
    if (act === "mkdir") return [this.#effect(path, { isFolder: true })];
    if (!from || act === "link") return [this.#effect(path, { fate: act === "delete" ? "goes" : "changes" })];
    const there = await this.#move(from, path);
    return act === "swap"
      ? [...there, ...(await this.#move(path, from))].map((end) => ({
          ...end,
          fate: "changes",
          destination: undefined,
        }))
      : there;
  }

  /** Both ends of a rename, and of all that moves with it. */
  async #move(from: Path, to: Path): Promise<Effect[]> {
    const effects: Effect[] = [];
    const add = async (within: string): Promise<boolean> => {
      const source = this.#effect(from + within);
      const destination = this.#effect(to + within, { isFolder: source.isFolder, fate: "goes", arrives: true });
      const [leaves, arrives] = [await this.#isRecorded(source), await this.#isRecorded(destination)];
      // Dependencies that move with a package are not kept, but `undo` moves them back with it.
      const whole =
        source.isFolder && within !== "" && !leaves && !arrives && [from, to].every((end) => isWithin(end, this.#root));
      effects.push(Object.assign(source, { destination, whole }), Object.assign(destination, { whole }));
      return source.isFolder && (leaves || arrives);
    };
    if (await add("")) await walk(toText(from), "", (path) => add(`/${path}`));
    const parents = new Set(effects.map(({ path }) => path.slice(0, path.lastIndexOf("/"))));
    for (const effect of effects) effect.carries = parents.has(effect.path);
    return effects;
  }

  #local(path: Path): Path {
    return path.slice(this.#root.length + 1);
  }

  async #isRecorded({ path, isFolder }: Effect): Promise<boolean> {
    const inTree = path !== this.#root && isWithin(path, this.#root);
    return inTree && (await this.journal.tree.kindOf(this.#local(path), isFolder)) !== "generated";
  }

  async #objection(effect: Effect, { act, linked }: HeldCall): Promise<string | undefined> {
    const { scope } = this.gate;
    const { stats, isFolder, carries } = effect;
    const path = toText(effect.path);
    const barrier = scope.barrier(path, "command");
    if (barrier) return barrier;
    if (effect.destination && isFolder && scope.isPinned(path)) return "holds protected files, and may not be moved";
    if (!stats || carries || (isFolder && act === "touch") || this.#strays.has(this.#local(effect.path)))
      return undefined;
    const isShared = linked && scope.owns && act !== "touch" && (await this.#isRecorded(effect));
    return (
      (await scope.outside(path, isFolder)) ?? (isShared ? "has other hard links, which you may not own" : undefined)
    );
  }

  /** Opens an entry in the journal for each effect, to be ended when the call has been carried out. */
  async #record(call: HeldCall, effects: Effect[]): Promise<void> {
    const recorded = new Set<Effect>();
    for (const effect of effects) if (effect.whole || (await this.#isRecorded(effect))) recorded.add(effect);
    const strays = new Set<Effect>();
    for (const effect of recorded) {
      if (!effect.stats && (await this.gate.scope.outside(toText(effect.path), effect.isFolder))) strays.add(effect);
    }
    const tops = [call.path, call.from ?? call.path];
    const ends = new Map<Path, ReturnType<typeof writeEnds.expect>>();
    try {
      for (const effect of recorded) {
        const { path, destination, fate, arrives, whole } = effect;
        const top = tops.find((end) => isWithin(path, end)) ?? path;
        const list = ends.getOrInsertComputed(top, () => writeEnds.expect(this, call, top));
        const stays = destination && recorded.has(destination) && !strays.has(destination);
        list.push(
          await this.journal.begin(this.#local(path), { fate: fate ?? (stays ? "stays" : "changes"), arrives, whole }),
        );
      }
    } catch (error) {
      writeEnds.next(call);
      throw error;
    }
    for (const { path } of strays) this.#strays.add(this.#local(path));
  }

  #refuse(call: HeldCall, path: Path, why: string, mayAllow = false): number {
    const subject = path && `${shown(toText(path), this.gate.scope.workplace.cwd)} `;
    if (!isIncidental(call))
      this.gate.report(`Refused a write: ${subject}${why.replace(/\.$/, "")}.${mayAllow ? ` ${MAY_ALLOW}` : ""}`);
    return ERRNO.EACCES;
  }
}
