import { existsSync, mkdirSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { cp, mkdir, mkdtemp, rename } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { entriesOf, lstat, readText, writeWhole } from "../files.ts";
import { joinOrRun, yieldToEventLoop } from "../pace.ts";
import { isWithin, linksOnWay, realPath } from "../paths.ts";
import { Refusal } from "../refusal.ts";
import { accessIn, plannedPaths, type WritePlan } from "../sandbox/plan.ts";
import { SEATBELT } from "../sandbox/seatbelt.ts";
import { privateFolder } from "../schemas/home.ts";
import { someOf } from "../text.ts";
import { pathsBeside } from "../worktrees/beside.ts";
import { removeFolder } from "../worktrees/folders.ts";
import { type Passing, realHome, type Workplace } from "./bounds.ts";
import { existing } from "./credentials.ts";
import { isTooWide, programsAt, toolchainPaths } from "./toolchains.ts";

const MOST_NAMES = 100;
/** These may export keys, and may be links into a folder of dotfiles whose `bin` is on the PATH. */
const START_UP_FILES = ["bashrc", "bash_profile", "profile", "zshrc", "zshenv", "zprofile", "config/fish"].map(
  (name) => `~/.${name}`,
);

/** The user's home as one agent sees it: its project and the toolchains, and under bubblewrap a private folder for the rest. */
export class AgentHome {
  /** The real path of the user's home. */
  readonly path: string;
  /** Settles once it is known what the project needs beside itself. */
  readonly ready: Promise<void>;
  readonly #folder: string;
  readonly #found: Passing = { shown: [], links: [] };
  #startUpFiles: string[] = [];
  #isMounted = false;
  /** The links on the way to what passes through, which the private folder must have too. */
  #links: string[] = [];
  /** The paths that the last plan let through. Each has a mount point or a link in the private folder. */
  #passed: string[] = [];

  constructor(workplace: Workplace, key: string) {
    this.path = realHome(workplace.env);
    this.#folder = join(realPath(privateFolder(workplace.home, key)), "home");
    this.ready = workplace.rules.sandbox === "full-access" ? Promise.resolve() : this.#find(workplace, key);
    this.ready.catch(() => {});
  }

  /** Lets through the programs that a backend inside the sandbox starts. */
  showPrograms(paths: string[]): void {
    this.#show(programsAt(paths, this.path));
  }

  /**
   * Hides all of the home but what the plan lets write, what was found and what is `shown`. The plan's other paths only
   * protect, so those in the hidden part are left out.
   */
  narrow(plan: WritePlan, { shown, links }: Passing): WritePlan {
    // In some containers the home is the top of the disk.
    const isOpen = this.path === "/" || plan.writable.includes(this.path);
    if (isOpen || shown.some((path) => isWithin(this.path, path))) return plan;
    const home = { path: this.path, folder: this.#isMounted ? this.#folder : undefined };
    const absentWith = (readOnly: string[], hidden: string[] = []): ((path: string) => boolean) => {
      const entries = plannedPaths({ writable: plan.writable, readOnly, hidden, home });
      return (path) => accessIn(entries, path) === "absent";
    };
    const named = shown.filter(absentWith([]));
    // What is only found never opens a credential.
    const mayOpen = absentWith(named, plan.hidden);
    const open = [...named, ...this.#found.shown.filter(mayOpen)];
    const isAbsent = absentWith(open);
    const hidden = [...plan.hidden, ...this.#startUpFiles.filter((path) => mayOpen(path) && !open.includes(path))];
    this.#links = [...new Set([...this.#found.links, ...links])].filter(
      (link) => isAbsent(link) && lstat(link)?.isSymbolicLink(),
    );
    this.#passed = [...plan.writable, ...open, ...this.#links];
    return {
      ...plan,
      readOnly: [...plan.readOnly.filter((path) => !isAbsent(path)), ...open, ...this.#links],
      hidden: hidden.filter((path) => !isAbsent(path)),
      home,
    };
  }

  /** Under bubblewrap, plans from now on have the private folder stand in for the home. */
  useSandbox(sandbox: string[] | undefined): void {
    this.#isMounted = !!sandbox && sandbox[0] !== SEATBELT;
    if (this.#isMounted) mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
  }

  /** Gives the private folder the links that the last plan needs, and the folders in which `allowed` paths would lie. */
  prepare(allowed: string[]): void {
    if (!this.#isMounted) return;
    for (const path of allowed) if (isWithin(path, this.path) && lstat(dirname(path))) this.#makeFolderFor(path);
    for (const link of this.#links) {
      const [copy, target] = [this.#inFolder(link), readlinkSync(link)];
      if ((lstat(copy)?.isSymbolicLink() && readlinkSync(copy) === target) || !this.#makeFolderFor(link)) continue;
      rmSync(copy, { recursive: true, force: true });
      symlinkSync(target, copy);
    }
  }

  /**
   * Moves what commands have left outside dot-folders to a new folder named after `aside`, and names it. A new path that
   * is `allowed` could not be mounted, so it now goes to its place in the real home.
   */
  async collect(allowed: string[], aside: string): Promise<Refusal | undefined> {
    if (!this.#isMounted) return undefined;
    for (const path of allowed.filter((path) => isWithin(path, this.path) && !lstat(path))) {
      if (!lstat(this.#inFolder(path)) || !this.#makeFolderFor(path)) continue;
      await cp(this.#inFolder(path), path, { recursive: true, verbatimSymlinks: true });
      await removeFolder(this.#inFolder(path));
    }
    const left = entriesOf(this.#folder)
      .filter(({ name }) => !name.startsWith("."))
      .flatMap(({ name }) => this.#leftIn(join(this.path, name)));
    if (left.length === 0) return undefined;
    await mkdir(dirname(aside), { recursive: true });
    const folder = await mkdtemp(`${aside}-`);
    for (const path of left) {
      const to = folder + path.slice(this.path.length);
      await mkdir(dirname(to), { recursive: true });
      await rename(this.#inFolder(path), to);
    }
    const names = left.map((path) => `~${path.slice(this.path.length)}`).sort();
    const cause = `Set aside, as left in the agent's private home: ${someOf(names)}. They are in ${folder}.`;
    return new Refusal("set_aside", cause, names.slice(0, MOST_NAMES));
  }

  /** The topmost files and folders with content. What is empty may be a mount point of an earlier command's. */
  #leftIn(path: string): string[] {
    const stats = lstat(this.#inFolder(path));
    if (!stats?.isDirectory()) return stats?.size && !this.#links.includes(path) ? [path] : [];
    const inside = entriesOf(this.#inFolder(path)).flatMap(({ name }) => this.#leftIn(join(path, name)));
    return inside.length === 0 || this.#passed.some((passed) => isWithin(passed, path)) ? inside : [path];
  }

  /** False if a command has left a link on the way, which could lead out of the private folder. */
  #makeFolderFor(path: string): boolean {
    const folder = dirname(this.#inFolder(path));
    if (realPath(folder) !== folder) return false;
    mkdirSync(folder, { recursive: true });
    return true;
  }

  #inFolder(path: string): string {
    return this.#folder + path.slice(this.path.length);
  }

  /** What the project names is stored, so that the agent cannot add to it by editing a manifest or making a link. */
  async #find(workplace: Workplace, key: string): Promise<void> {
    const own = privateFolder(workplace.home, workplace.author ?? key);
    const file = join(own, "beside");
    if (!existsSync(file)) {
      await mkdir(own, { recursive: true, mode: 0o700 });
      const { projectRoot, root, cwd, env } = workplace;
      const folder = join(projectRoot, relative(root, cwd));
      const { packages, interpreters } = await joinOrRun(`beside ${folder}`, () =>
        pathsBeside(projectRoot, folder, env),
      );
      await writeWhole(file, [...packages, ...programsAt(interpreters, this.path)].join("\0"));
    }
    await yieldToEventLoop();
    this.#show([...(await toolchainPaths(workplace)), ...readText(file).split("\0")]);
    this.#startUpFiles = existing(START_UP_FILES, workplace.env);
  }

  #show(paths: string[]): void {
    const { shown, links } = this.#found;
    const isNew = (path: string): boolean => isWithin(path, this.path) && !shown.some((other) => isWithin(path, other));
    for (const path of [...new Set(paths)].filter(existsSync)) {
      const real = realPath(path);
      if (isTooWide(real, this.path)) continue;
      if (isNew(real)) shown.push(real);
      if (real !== path) links.push(...linksOnWay(path).filter(isNew));
    }
  }
}
