import type { Stats } from "node:fs";
import { inBackground } from "../background.ts";
import { newBurst } from "../changes/append-burst.ts";
import { cacheFolderOf } from "../changes/ignores.ts";
import type { EndWrite, Journal, WriteOptions } from "../changes/journal.ts";
import { SMALL } from "../changes/kept.ts";
import { dropReplacedPatches } from "../changes/patches.ts";
import { walk } from "../changes/tree.ts";
import { lstat, readText } from "../files.ts";
import { type Path, toPath, toText } from "../git/byte-paths.ts";
import { log } from "../log.ts";
import { paced, yieldToEventLoop } from "../pace.ts";
import { ancestors, isWithin, shown } from "../paths.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { Attempt } from "../sandbox/attempts.ts";
import { type HeldCall, PROCEED } from "../sandbox/held-call.ts";
import { ERRNO } from "../sandbox/linux.ts";
import { opening, type WritePlan } from "../sandbox/plan.ts";
import { type Judge, Watch, writeEnds } from "../sandbox/watcher.ts";
import { isOpenForWriting } from "../sandbox/write-ends.ts";
import { isInstaller } from "./installers.ts";
import type { Recorder, RecorderOwner } from "./recorder.ts";
import { setAside } from "./set-aside.ts";
import { refusedWrite } from "./tool-writes.ts";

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
  movesWithFiles?: boolean;
}

/** `isInstall` says that what it does to installed dependencies is no patch. */
type Call = HeldCall & { isInstall?: boolean };

/** After this many writes to one file in a command, further appends to it are taken as one. */
const WRITES_BEFORE_BURST = 10;

/** A command that deletes more installed files than this is clearing them out, which is no patch. */
const MOST_DELETED_DEPENDENCIES = 100;

const lstatPath = (path: Path): Stats | undefined => lstat(Buffer.from(path, "latin1"));

/** Git rewrites its index, if it may, even when it is only asked to show something. */
function refreshesIndex({ thread, path }: HeldCall): boolean {
  const showing = /^[^\0]*\0(-[cC]\0[^\0]*\0|--[^\0]*\0)*(status|diff|describe)\0/;
  return path.endsWith("/index.lock") && showing.test(readText(`/proc/${thread}/cmdline`));
}

/** Programs try these in passing and do without them, so a refusal is no news. */
function isIncidental({ act, path }: HeldCall): boolean {
  if (/\/(__pycache__|_tmp_\d+_[\da-f]+)(\/|$)/.test(path)) return true;
  // Git renews the time of an object that it borrows from the user's repository, or else writes its own.
  return act === "touch" && /\/objects\/(pack|[\da-f]{2})\/[^/]+$/.test(path);
}

/** Judges each write of an agent's commands as the watcher holds it, and records it in the journal. */
export class WatchedWrites implements Recorder, Judge {
  readonly #watch: Watch;
  readonly #root: Path;
  /** What its commands have made outside `own`, from the top of the tree. They may go on using it until it is set aside. */
  readonly #strays = new Set<Path>();
  /** The tree's hard links, looked for once in a command that needs them. A write through one name changes all. */
  #links: Promise<Map<number, Set<Path>>> | undefined;
  /** The paths that its commands may not write, whether or not they exist. */
  #protected: string[] = [];

  /** Since the last command: the threads of package managers, and how many files have gone from each dependency folder. */
  readonly #installers = new Set<number>();
  readonly #deleted = new Map<Path, number>();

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
    this.#protected = [...plan.readOnly, ...plan.hidden];
    // A file that `allow` names may have to be made or replaced, so its folder is left to the watcher.
    const files = scope.allowed?.paths.filter((path) => !lstat(path)?.isDirectory()) ?? [];
    const folders = files.flatMap((file) => ancestors(file).find(lstat) ?? []);
    return {
      plan: opening({ ...plan, readOnly: [...plan.readOnly, this.#watch.socket] }, folders),
      launcher: this.#watch.launcher(this.isSandboxed ? "writes" : "reads"),
    };
  }

  async startCommand(): Promise<() => Promise<void>> {
    await this.#catchUp();
    return () => this.#catchUp();
  }

  /** Records what has been written so far, and forgets what was known of the tree, which anyone may change next. */
  async #catchUp(): Promise<void> {
    this.#watch.forgetFreeFolders();
    this.#links = undefined;
    writeEnds.settle(this);
    const isEmptied = ([folder, count]: [Path, number]): boolean =>
      count > MOST_DELETED_DEPENDENCIES || !this.journal.tree.lstat(folder);
    const emptied = [...this.#deleted].filter(isEmptied).map(([folder]) => folder);
    const hasInstalled = this.#installers.size > 0;
    for (const known of [this.#installers, this.#deleted]) known.clear();
    await this.journal.commandEnded();
    if (hasInstalled || emptied.length > 0) await dropReplacedPatches(this.journal, emptied);
  }

  async tidy(): Promise<void> {
    await this.#catchUp();
    // A folder may have come to be ignored since, as a tool's own is when it has written its .gitignore.
    for (const path of this.#strays) {
      const file = `${this.#root}/${path}`;
      if (!(await this.gate.scope.outside(toText(file), lstatPath(file)?.isDirectory()))) this.#strays.delete(path);
    }
    const said = this.#strays.size > 0 && (await setAside(this.journal, this.#strays));
    if (said) this.gate.report(said);
  }

  close(): void {
    this.#watch.close();
    this.idle();
    inBackground(this.journal.waitFor(this.journal.builds.finish().catch((error) => log(messageOf(error)))));
  }

  idle(): void {
    writeEnds.settle(this, true);
  }

  lost(why: string): void {
    this.close();
    this.gate.fail(`The watcher died (${why}), so the agent's commands were ended.`);
  }

  async judge(call: Call | Attempt): Promise<number> {
    if ("kind" in call)
      return this.gate.reach.permits(call) ? PROCEED : call.kind === "signal" ? ERRNO.EPERM : ERRNO.EACCES;
    writeEnds.next(call);
    const { scope } = this.gate;
    if (call.act === "unreadable") return this.#refuse(call, "", "it came from a program that runs as another user");
    // In a nested repository that would count as a change, and the user's next `git status` would stand in undo's way.
    if (refreshesIndex(call)) return ERRNO.EACCES;
    const installed = await this.#dependencyFolder(call.path);
    const fromInstalled = call.from && (await this.#dependencyFolder(call.from));
    call.isInstall = Boolean(installed || fromInstalled) && (await this.#isInstall(call, installed));
    if (call.act === "link" && fromInstalled && !call.isInstall) return ERRNO.EXDEV;
    if (installed && call.linked && !call.isInstall) {
      await scope.detach(toText(call.path));
      call.linked = false;
    }
    const effects = await this.#effectsOf(call);
    for (const [at, effect] of effects.entries()) {
      if (at % 500 === 499) await yieldToEventLoop();
      const objection = await this.#objection(effect, call);
      if (objection) return this.#refuse(call, effect.path, objection, true);
    }
    // A program that is told that a link would cross disks makes a copy, through which it cannot change the original.
    if (call.act === "link" && call.from && (await this.#objection(this.#effect(call.from), call))) return ERRNO.EXDEV;
    await this.#freeAround(call);
    // pnpm sets the mode of each linked program, and the checkout's need not be copied for that.
    const isShared = installed && scope.workplace.root === scope.workplace.projectRoot;
    if (call.linked && !isShared) await scope.detach(toText(call.path));
    if (call.act === "touch") {
      if (isWithin(call.path, this.#root)) await this.journal.beforeTouch(this.#local(call.path));
      return PROCEED;
    }
    return this.#record(call, effects).then(
      () => PROCEED,
      (error) => this.#refuse(call, call.from ?? call.path, `could not be kept for undo first: ${messageOf(error)}`),
    );
  }

  /** Lets later calls near this one go ahead unjudged, where nothing is recorded. */
  async #freeAround({ path, thread, isInstall }: Call): Promise<void> {
    const free = toPath((await this.gate.scope.freeFolder(toText(path))) ?? "");
    if (!free) return;
    // Among dependencies, only the caches are free for every program.
    const cache = cacheFolderOf(this.#local(path));
    if (!(await this.#dependencyFolder(`${free}/any`))) this.#watch.free(free);
    else if (isInstall) this.#watch.free(free, thread);
    else if (cache) this.#watch.free(`${this.#root}/${cache}`);
  }

  async #dependencyFolder(path: Path): Promise<Path | undefined> {
    return isWithin(path, this.#root) ? this.journal.tree.dependencyFolder(this.#local(path)) : undefined;
  }

  /** Whether a call among dependencies is a package manager's, or a part of clearing their `folder` out. */
  async #isInstall({ thread, act }: HeldCall, folder: Path | undefined): Promise<boolean> {
    if (this.#installers.has(thread) || (await isInstaller(thread, this.journal.tree.git)))
      return this.#installers.add(thread).size > 0;
    if (act !== "delete" || !folder) return false;
    const count = (this.#deleted.get(folder) ?? 0) + 1;
    this.#deleted.set(folder, count);
    return count > MOST_DELETED_DEPENDENCIES;
  }

  #effect(path: Path, more: Partial<Effect> = {}): Effect {
    const stats = lstatPath(path);
    return { path, stats, isFolder: stats?.isDirectory() ?? false, ...more };
  }

  async #effectsOf(call: Call): Promise<Effect[]> {
    const { act, path, from } = call;
    if (act === "mkdir") return [this.#effect(path, { isFolder: true })];
    if (!from || act === "link") return [this.#effect(path, { afterwards: act === "delete" ? "goes" : "changes" })];
    const there = await this.#move(from, path, call);
    if (act !== "swap") return there;
    return [...there, ...(await this.#move(path, from, call))].map((end) =>
      Object.assign(end, { afterwards: "changes" }),
    );
  }

  /** Both ends of a rename, and of all that moves with it. */
  async #move(from: Path, to: Path, call: Call): Promise<Effect[]> {
    const effects: Effect[] = [];
    const movesSource =
      isWithin(from, this.#root) && (await this.journal.tree.kindOf(this.#local(from), true)) === "source";
    const add = async (within: string): Promise<boolean> => {
      const source = this.#effect(from + within);
      const destination = this.#effect(to + within, {
        isFolder: source.isFolder,
        afterwards: "goes",
        arrives: source.stats,
      });
      const [leaves, arrives] = [await this.#isRecorded(source, call), await this.#isRecorded(destination, call)];
      // Dependencies and output that move with a package are not kept, but `undo` moves them back with it.
      const isInner = source.isFolder && within !== "" && [from, to].every((end) => isWithin(end, this.#root));
      const isOutput = isInner && movesSource && (await this.#isBuild(source)) && (await this.#isBuild(destination));
      const whole = isInner && (isOutput || (!leaves && !arrives));
      effects.push(Object.assign(source, { destination, whole }), Object.assign(destination, { whole }));
      return source.isFolder && !whole && (leaves || arrives);
    };
    if (await add("")) await walk("", from.slice(1), (path) => add(path.slice(from.length - 1)));
    const parents = new Set(effects.map(({ path }) => path.slice(0, path.lastIndexOf("/"))));
    for (const effect of effects) effect.movesWithFiles = parents.has(effect.path);
    return effects;
  }

  #local(path: Path): Path {
    return path.slice(this.#root.length + 1);
  }

  async #isRecorded({ path, isFolder }: Effect, { isInstall }: Call): Promise<boolean> {
    const inTree = path !== this.#root && isWithin(path, this.#root);
    if (!inTree || (await this.journal.tree.kindOf(this.#local(path), isFolder)) !== "generated") return inTree;
    return !isInstall && (await this.#dependencyFolder(path)) !== undefined;
  }

  async #isBuild({ path, isFolder, whole }: Effect): Promise<boolean> {
    return !whole && isWithin(path, this.#root) && (await this.journal.builds.covers(this.#local(path), isFolder));
  }

  async #objection(effect: Effect, call: Call): Promise<string | undefined> {
    const { act, linked } = call;
    const { scope } = this.gate;
    const { stats, isFolder, movesWithFiles } = effect;
    const path = toText(effect.path);
    const barrier = scope.barrier(path, "command");
    if (barrier) return barrier;
    if (effect.destination && isFolder && scope.isPinned(path)) return "holds protected files, and may not be moved";
    // Dependencies may be removed to be installed again. A patch is refused even if it is a new file.
    if (await this.#dependencyFolder(effect.path))
      return call.isInstall || act === "delete" ? undefined : scope.outside(path, isFolder);
    if (!stats || movesWithFiles || (isFolder && act === "touch") || this.#strays.has(this.#local(effect.path)))
      return undefined;
    const isShared = linked && scope.owns && act !== "touch" && (await this.#changesOtherNames(effect, call));
    return (
      (await scope.outside(path, isFolder)) ?? (isShared ? "has other hard links, which you may not own" : undefined)
    );
  }

  /** Whether a write to a file with hard links may change something other than a build's own output. */
  async #changesOtherNames(effect: Effect, call: Call): Promise<boolean> {
    if (!(await this.#isBuild(effect))) return this.#isRecorded(effect, call);
    const others = await this.#otherNames(call);
    return (await Promise.all(others.map((other) => this.#isBuild(other)))).includes(false);
  }

  /** Opens an entry in the journal for each effect, to be ended when the call has been carried out. */
  async #record(call: Call, effects: Effect[]): Promise<void> {
    const recorded = new Set<Effect>();
    const strays = new Set<Effect>();
    await paced([...effects, ...(await this.#otherNames(call))], async (effect) => {
      if (!effect.whole && !(await this.#isRecorded(effect, call))) return;
      if (await this.#isBuild(effect)) return this.#recordBuild(call, effect);
      recorded.add(effect);
      if (!effect.stats && (await this.gate.scope.outside(toText(effect.path), effect.isFolder))) strays.add(effect);
    });
    const begun = new Map<Path, EndWrite[]>();
    const followed: [from: Path, to: Path, end: EndWrite][] = [];
    try {
      await paced(recorded, async (effect) => {
        const { path, stats, destination, arrives, whole } = effect;
        const stays = destination && recorded.has(destination) && !strays.has(destination);
        const isInUse = effect.afterwards === "goes" && stats && stats.size > SMALL && isOpenForWriting(path) !== false;
        const afterwards = isInUse ? "changes" : (effect.afterwards ?? (stays ? "stays" : "changes"));
        const end = await this.journal.begin(this.#local(path), { afterwards, arrives, whole });
        begun.getOrInsert(call.from && isWithin(path, call.from) ? call.from : call.path, []).push(end);
      });
      for (const source of effects) {
        const { path, stats, destination } = source;
        if (!destination || !recorded.has(destination) || !stats?.isFile()) continue;
        // Who has opened a file that is not recorded is not known, so it is taken to be the one who moves it.
        if (recorded.has(source) ? !writeEnds.isOpen(this, path) : !isOpenForWriting(path)) continue;
        const end = await this.journal.begin(this.#local(destination.path), { afterwards: "changes" });
        followed.push([path, destination.path, end]);
      }
    } catch (error) {
      for (const end of [...[...begun.values()].flat(), ...followed.map(([, , end]) => end)]) inBackground(end());
      throw error;
    }
    writeEnds.readEvents();
    for (const [path, ends] of begun) writeEnds.expect(this, call, path, ends);
    for (const file of followed) writeEnds.follow(this, call, ...file);
    for (const { path } of strays) this.#strays.add(this.#local(path));
    if (call.appendsTo && this.journal.timesWritten(this.#local(call.path)) >= WRITES_BEFORE_BURST) {
      const burst = newBurst(call.appendsTo);
      if (writeEnds.startBurst(this, call.path, burst)) this.#watch.passAppends(call.path, burst);
    }
  }

  /** A folder that a build makes holds nothing earlier, so the calls in it need not wait. */
  async #recordBuild({ act }: HeldCall, { path, destination }: Effect): Promise<void> {
    const isFree = act === "mkdir" && !this.#protected.some((other) => isWithin(other, toText(path)));
    const leaves = act === "delete" || (destination && act !== "swap");
    await this.journal.builds.beforeWrite(this.#local(path), isFree ? "mkdir" : leaves ? "remove" : "write");
    if (isFree) this.#watch.free(path);
  }

  /** Notes a new hard link, and gives the other names in the tree of a file that a call would change. */
  async #otherNames(call: Call): Promise<Effect[]> {
    const { act, path, from, linked } = call;
    const inode = (act === "link" || linked) && lstatPath(from ?? path)?.ino;
    if (!inode) return [];
    if (from) {
      const names = (await this.#links)?.getOrInsert(inode, new Set());
      for (const name of [from, path]) if (isWithin(name, this.#root)) names?.add(this.#local(name));
      return [];
    }
    // Package managers link thousands of files, and none of them to the source.
    if (isWithin(path, this.#root) && !(await this.#isRecorded(this.#effect(path), call))) return [];
    this.#links ??= this.journal.tree.hardLinks();
    return [...((await this.#links).get(inode) ?? [])]
      .map((name) => this.#effect(`${this.#root}/${name}`, { afterwards: "changes" }))
      .filter((other) => other.path !== path && other.stats?.ino === inode);
  }

  #refuse(call: HeldCall, path: Path, why: string, mayAllow = false): number {
    const subject = path && shown(toText(path), this.gate.scope.workplace.cwd);
    const cause = `Refused a write: ${subject && `${subject} `}${why.replace(/\.$/, "")}.`;
    const refusal = mayAllow ? refusedWrite(subject, why) : new Refusal("not_recorded", cause, subject);
    if (!isIncidental(call) && !this.gate.scope.isHousekeeping(toText(path))) this.gate.report(refusal);
    return ERRNO.EACCES;
  }
}
