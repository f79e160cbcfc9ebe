import { appendFileSync, existsSync, mkdirSync, readFileSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Tree } from "../changes/tree.ts";
import { lstat, namesIn, readText } from "../files.ts";
import { foldersAbove, onDisk } from "../git/byte-paths.ts";
import { asRecords, type Git, gitIn, records } from "../git/git.ts";
import { lackingIn } from "../git/repository.ts";
import { serially } from "../pace.ts";
import { Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { DELEG8 } from "../worktrees/commits.ts";
import { removeFolder } from "../worktrees/folders.ts";
import { BEFORE, gitFolderOf, linkGitFolder } from "../worktrees/git-folder.ts";
import { type Address, type ChangedFile, type FileList, PIECE, type Placing, type Written } from "./protocol.ts";

/** A commit of the files as they were sent. Its parent lacks only the agent's unmerged work. */
export const SENT = "refs/deleg8/sent";
const SENT_AT_ONCE = 4 * PIECE;
/** Files arrive as they were on the user's disk, so git is to convert nothing. */
const AS_THEY_ARE = "* -text -filter -ident -working-tree-encoding\n";

/** The files of the agents that this machine runs for another. `top` holds them all. */
export class HostedFiles {
  constructor(
    private readonly top: string,
    private readonly env: Env,
  ) {}

  /** A repository with no files of its own. It holds the content that the project's agents share. */
  project({ project }: Pick<Address, "project">): string {
    return join(this.top, "projects", project);
  }

  tree({ project, key }: Address): string {
    return join(this.top, "trees", `${project}-${key}`);
  }

  /** Exists once an agent's files are in place. */
  index(address: Address): string {
    return this.#agentFile(address, "index");
  }

  agents(): Address[] {
    return namesIn(join(this.top, "trees"))
      .filter((name) => !name.includes("."))
      .map((name) => {
        const [project = "", key = ""] = name.split("-");
        return { project, key };
      });
  }

  async init(address: Pick<Address, "project">): Promise<void> {
    const folder = this.project(address);
    await serially(folder, async () => {
      const attributes = join(folder, ".git", "info", "attributes");
      if (existsSync(attributes)) return;
      await gitIn("/", this.env)(["init", "--quiet", "--template=", "--object-format=sha1", folder]);
      mkdirSync(dirname(attributes), { recursive: true });
      writeFileSync(attributes, AS_THEY_ARE);
    });
  }

  async put(address: Address, at: number, base64: string): Promise<void> {
    const file = this.#agentFile(address, "arriving");
    if (base64) return writeFileSync(file, Bun.gunzipSync(Buffer.from(base64, "base64")), { flag: at ? "a" : "w" });
    const [stdin, cwd] = [Bun.file(file), this.project(address)];
    const child = Bun.spawn(["git", "fast-import", "--quiet"], { cwd, env: this.env, stdin, stderr: "pipe" });
    const [errors, code] = await Promise.all([child.stderr.text(), child.exited]);
    rmSync(file);
    if (code !== 0) throw new Refusal("git_failed", `git could not store the files: ${errors.trim()}`);
  }

  /** Gives the ids of the content that is lacking. With none, the agent's tree now holds `files`. */
  async place(placing: Placing): Promise<string[]> {
    const tree = this.tree(placing);
    mkdirSync(tree, { recursive: true });
    mkdirSync(this.#agentFile(placing, ""), { recursive: true });
    await this.init(placing);
    const git = gitIn(tree, this.env, { GIT_DIR: join(this.project(placing), ".git"), GIT_WORK_TREE: tree });
    const lists = [placing.before, placing.head, placing.files];
    const lackingParts = await lackingIn(git, lists.flat());
    if (lackingParts.length > 0) return lackingParts;
    const [before = "", head = "", files = ""] = await Promise.all(lists.map((list) => entriesIn(git, list)));
    const ids = records(before + head + files).map((entry) => entry.slice(7, 47));
    const lackingFiles = await lackingIn(git, ids);
    if (lackingFiles.length > 0) return lackingFiles;

    const draft = { GIT_INDEX_FILE: this.#agentFile(placing, "draft") };
    const treeOf = async (input: string): Promise<string> => {
      rmSync(draft.GIT_INDEX_FILE, { force: true });
      await git(["update-index", "-z", "--index-info"], { input, env: draft });
      return (await git(["write-tree"], { env: draft })).trim();
    };
    const commit = async (entries: string, ...args: string[]): Promise<string> =>
      (await git(["commit-tree", "--no-gpg-sign", await treeOf(entries), ...args], { env: DELEG8 })).trim();
    const first = await commit(before, "-m", "The user's files");
    const last = head === before ? first : await commit(head, "-p", first, "-m", "Earlier work");
    const sent = await commit(files, "-p", last, "-m", "Its own work");

    // The index lists what the other side knows of, so what a set-up command has made is left alone.
    const env = { GIT_INDEX_FILE: this.index(placing) };
    const written = this.#agentFile(placing, "written");
    const paths = existsSync(written) ? records(readFileSync(written, "latin1")) : [];
    const input = asRecords(paths.filter((path) => this.#statsOf(placing, path)));
    if (input) await git(["update-index", "--add", "--replace", "-z", "--stdin"], { input, env });
    await git(["read-tree", "--reset", "-u", sent], { env });
    rmSync(written, { force: true });

    // The agent gets a repository of its own, in which `git status` shows only its work.
    const project = this.project(placing);
    await linkGitFolder({ root: project, git: gitIn(project, this.env) } as Tree, tree);
    const agentsGit = gitIn(tree, this.env);
    await agentsGit(["update-ref", "--no-deref", "--stdin"], {
      input: `update HEAD ${last}\nupdate refs/${BEFORE} ${first}\nupdate ${SENT} ${sent}\n`,
    });
    await git(["read-tree", "--reset", `--index-output=${join(gitFolderOf(tree), "index")}`, last], { env });
    return [];
  }

  /** What is now at the paths that an agent wrote. */
  async changed(address: Address, written: Written[]): Promise<ChangedFile[]> {
    if (written.length > 0)
      appendFileSync(this.#agentFile(address, "written"), asRecords(written.map(({ path }) => path)), "latin1");
    const files: ChangedFile[] = [];
    let room = SENT_AT_ONCE;
    for (const entry of written) {
      const stats = this.#statsOf(address, entry.path);
      const size = stats?.size ?? 0;
      const mode = !stats ? "" : stats.isSymbolicLink() ? "120000" : stats.mode & 0o100 ? "100755" : "100644";
      const fits = stats && size <= Math.min(room, PIECE);
      if (fits) room -= size;
      files.push({ ...entry, mode, size, base64: fits ? await this.read(address, entry.path, 0) : undefined });
    }
    return files;
  }

  /** One piece of a file, in base64. */
  async read(address: Address, path: string, at: number): Promise<string> {
    const [file, stats] = [onDisk(this.tree(address), path), this.#statsOf(address, path)];
    if (!stats) return "";
    if (stats.isSymbolicLink()) return readlinkSync(file, "base64");
    await using handle = await open(file, "r");
    const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(Math.min(stats.size, PIECE)), { position: at });
    return buffer.toString("base64", 0, bytesRead);
  }

  /** From a turn's start until its work has been fetched, the agent has a file that names the turn. */
  setUnfetched({ key }: Address, turn: string): void {
    mkdirSync(join(this.top, "unfetched"), { recursive: true });
    writeFileSync(join(this.top, "unfetched", key), turn);
  }

  /** Word of an earlier turn may come late, and must leave the file of the one that runs now. */
  setFetched({ key }: Address, turn?: string): void {
    const file = join(this.top, "unfetched", key);
    if (!turn || readText(file) === turn) rmSync(file, { force: true });
  }

  get hasUnfetched(): boolean {
    return namesIn(join(this.top, "unfetched")).length > 0;
  }

  async remove(address: Address): Promise<void> {
    this.setFetched(address);
    for (const folder of [this.#agentFile(address, ""), gitFolderOf(this.tree(address)), this.tree(address)])
      await removeFolder(folder);
  }

  /** What deleg8 keeps for one agent, beside its tree. */
  #agentFile({ key }: Address, name: string): string {
    return join(this.top, "agents", key, name);
  }

  /** A file or a link, as git sees it: nothing lies beyond a link. */
  #statsOf(address: Address, path: string): ReturnType<typeof lstat> {
    const at = (each: string): ReturnType<typeof lstat> => lstat(onDisk(this.tree(address), each));
    const stats = foldersAbove(path).every((folder) => at(folder)?.isDirectory()) ? at(path) : undefined;
    return stats?.isFile() || stats?.isSymbolicLink() ? stats : undefined;
  }
}

/** Git puts a line end before and after each part, and a part's records end with a NUL. */
async function entriesIn(git: Git, list: FileList): Promise<string> {
  const parts = await git(["cat-file", "--batch="], { input: list.map((id) => `${id}\n`).join("") });
  return parts.replace(/(^|\0)\n+/g, "$1");
}
