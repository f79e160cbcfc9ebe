import { createHash } from "node:crypto";
import { existsSync, readFileSync, readlinkSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { deflate } from "node:zlib";
import { writeWhole } from "../files.ts";
import { onDisk, type Path, toText } from "../git/paths.ts";
import type { Project } from "../git/project.ts";
import { asRecords, type Git, gitIn, records } from "../git/run.ts";
import { serially } from "../pace.ts";
import type { Env, Home } from "../schemas/home.ts";
import { type Disk, LARGEST_FILE, modeOf, readJson, unsavedFile, writeJson } from "./disk.ts";
import { ABSENT, type Edit, partsOf, type Version } from "./edits.ts";

/** These outrank the project's attributes, so bytes go in and come out as they are. */
const NO_CONVERSION = "* -text -eol -filter -ident -working-tree-encoding\n";
/** Where no repository says what is generated. */
const GENERATED = "node_modules/\n.venv/\n__pycache__/\n";

interface Layout {
  /** The git folder whose objects and refs hold the snapshots: the project's, or outside git the vault's own. */
  repository: string;
  hash: string;
}

/**
 * A project's private git folder, which reads none of the user's settings. Snapshots go to the project's
 * repository, which has most of their content already. Single files, which may be ignored secrets, stay here.
 */
export class Vault {
  readonly id: string;
  readonly folder: string;
  readonly #gitFolder: string;
  #layout: Layout = { repository: "", hash: "" };

  constructor(
    readonly project: Project,
    readonly home: Home,
    readonly env: Env,
  ) {
    this.id = Bun.hash(JSON.stringify([home.root, project.root, project.git])).toString(36);
    this.folder = join(home.snapshots, this.id);
    this.#gitFolder = join(this.folder, "git");
  }

  agentFolder(key = ""): string {
    return join(this.folder, "agents", key);
  }

  /** Call before all else. The vault lasts while any agent has a folder in it. */
  enter(key: string): Promise<void> {
    return serially(this.folder, async () => {
      await mkdir(this.agentFolder(key), { recursive: true, mode: 0o700 });
      this.#layout = (await readJson<Layout>(join(this.folder, "layout"))) ?? (await this.#create());
    });
  }

  async #create(): Promise<Layout> {
    const layout = { repository: this.#gitFolder, hash: "sha1" };
    if (this.project.git) {
      const answer = await this.projectGit(["rev-parse", "--show-object-format", "--git-common-dir"]);
      const [, hash = "", common = ""] = /^(\w+)\n(.*)\n$/s.exec(toText(answer)) ?? [];
      Object.assign(layout, { hash, repository: resolve(this.project.root, common) });
    }
    const files = {
      HEAD: "ref: refs/heads/unborn\n",
      config: `[core]\nrepositoryFormatVersion = 1\nquotePath = false\n[extensions]\nobjectFormat = ${layout.hash}\n`,
      "info/attributes": NO_CONVERSION,
      "info/exclude": GENERATED,
      "objects/info/alternates": this.project.git ? `${join(layout.repository, "objects")}\n` : "",
    };
    for (const folder of ["refs", "info", "objects/info"])
      await mkdir(join(this.#gitFolder, folder), { recursive: true });
    for (const [name, content] of Object.entries(files)) await writeFile(join(this.#gitFolder, name), content);
    await writeJson(join(this.folder, "layout"), layout);
    return layout;
  }

  /** Git as the user has it set up, in their checkout. */
  get projectGit(): Git {
    return gitIn(this.project.root, this.env);
  }

  /** Git with no settings and no conversions, working on `root`. */
  gitOn(root: string, variables: Env = {}): Git {
    const own = {
      GIT_DIR: this.#gitFolder,
      GIT_WORK_TREE: root,
      GIT_CONFIG_GLOBAL: "/dev/null",
      GIT_CONFIG_NOSYSTEM: "1",
    };
    return gitIn(root, this.env, { ...own, ...variables });
  }

  get git(): Git {
    return this.gitOn(this.folder);
  }

  snapshotGit(root: string, index: string): Git {
    return this.gitOn(root, { GIT_INDEX_FILE: index, GIT_OBJECT_DIRECTORY: join(this.#layout.repository, "objects") });
  }

  get #refGit(): Git {
    return gitIn(this.folder, this.env, { GIT_DIR: this.#layout.repository });
  }

  /** Refs to trees keep them through `git gc` and do not show in `git log --all`. */
  async hold(names: string[], tree: string): Promise<void> {
    const input = names.map((name) => `update refs/deleg8/${this.id}/${name} ${tree}\n`).join("");
    await this.#refGit(["update-ref", "--stdin"], { input });
  }

  /** Deletes the refs under these names; the empty name is all of them. */
  async release(names: string[]): Promise<void> {
    if (!existsSync(this.#layout.repository)) return;
    const prefixes = names.map((name) => join("refs/deleg8", this.id, name));
    const input = await this.#refGit(["for-each-ref", "--format=delete %(refname)", ...prefixes]);
    if (input) await this.#refGit(["update-ref", "--stdin"], { input });
  }

  /** Names `content` at once; `saved` resolves when git can read it. */
  put(content: Uint8Array): { oid: string; saved: Promise<void> } {
    const object = Buffer.concat([Buffer.from(`blob ${content.length}\0`), content]);
    const oid = createHash(this.#layout.hash).update(object).digest("hex");
    const file = join(this.#gitFolder, "objects", oid.slice(0, 2), oid.slice(2));
    const save = async (): Promise<void> => {
      if (existsSync(file)) return;
      await mkdir(dirname(file), { recursive: true });
      await writeWhole(file, await promisify(deflate)(object, { level: 1 }));
    };
    return { oid, saved: serially(this.#gitFolder, save) };
  }

  /** Resolves when all that has been `put` is written. */
  settled(): Promise<void> {
    return serially(this.#gitFolder, async () => {});
  }

  /** Reads a file before returning, so that no later write can slip in. */
  capture(disk: Disk, path: Path): { version: Version; saved?: Promise<void> } {
    const stats = disk.file(path);
    if (!stats) return { version: ABSENT };
    if (stats.size > LARGEST_FILE) return { version: unsavedFile(stats) };
    const file = onDisk(disk.root, path);
    try {
      const { oid, saved } = this.put(stats.isFile() ? readFileSync(file) : readlinkSync(file, "buffer"));
      return { version: `${modeOf(stats)} ${oid}`, saved };
    } catch {
      return { version: unsavedFile(stats) };
    }
  }

  read(version: Version): Promise<string> {
    return this.git(["cat-file", "blob", partsOf(version).oid]);
  }

  /** Input for `update-index -z --index-info`. Removals go first, to make room for a file where a folder was. */
  indexInfo(entries: [Path, Version][]): string {
    const none = `0 ${"0".repeat(this.#layout.hash === "sha1" ? 40 : 64)}`;
    const ordered = entries.toSorted(([, a], [, b]) => Number(a !== ABSENT) - Number(b !== ABSENT));
    return asRecords(ordered.map(([path, version]) => `${version || none}\t${path}`));
  }

  /** Lends a git whose index holds just these files. */
  async withIndex<T>(entries: [Path, Version][], use: (git: Git) => Promise<T>): Promise<T> {
    const index = join(this.folder, crypto.randomUUID());
    const git = this.gitOn(this.folder, { GIT_INDEX_FILE: index });
    try {
      const input = this.indexInfo(entries.filter(([, version]) => version !== ABSENT));
      if (input) await git(["update-index", "-z", "--index-info"], { input });
      return await use(git);
    } finally {
      await rm(index, { force: true });
    }
  }

  async compare(from: string, to: string): Promise<Edit[]> {
    if (from === to) return [];
    const fields = records(
      await this.git(["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to]),
    );
    const version = (mode?: string, oid?: string): Version => (mode === "000000" ? ABSENT : `${mode} ${oid}`);
    return Array.from({ length: fields.length / 2 }, (_, index) => {
      const [oldMode, newMode, oldOid, newOid] = (fields[2 * index] as string).slice(1).split(" ");
      return { path: fields[2 * index + 1] as Path, before: version(oldMode, oldOid), after: version(newMode, newOid) };
    });
  }
}
