import { basename, join, relative } from "node:path";
import ignore, { type Ignore } from "ignore";
import { expandHome, xdgFolder } from "../config/settings-files.ts";
import { lstat, readText } from "../files.ts";
import { folderOf, foldersAbove, toPath, toText } from "../git/byte-paths.ts";
import { gitIn } from "../git/git.ts";
import { gitFolders, isCheckout } from "../git/project.ts";
import { isWithin } from "../paths.ts";
import type { Env, Home } from "../schemas/home.ts";

/**
 * - `source`: tracked, or not ignored.
 * - `loose`: an ignored file among the source, such as `.env`, or a part of a nested repository's `.git`.
 * - `data`: in an ignored folder, or an ignored file of the sort that compilers write.
 * - `generated`: in a folder that is certainly a tool's own. It can be made again, so it is neither recorded nor kept,
 *   but for patches: what anything other than a package manager writes into installed dependencies.
 */
export type Kind = "source" | "loose" | "data" | "generated";

/** `output` is the data that looks like a build's. That decides what is listed, and never what is kept. */
type DetailedKind = Kind | "output";

/** Where `undo` and `merge` keep files on their way in and out. */
export const STAGING = ".deleg8-staging";

const ALWAYS_GENERATED = /^(node_modules|__pycache__|\.venv|\.(pytest|mypy|ruff)_cache)$/;
/** Only a tool would name a folder so. */
const GENERATED_IF_IGNORED =
  /^(site-packages|htmlcov|Pods|DerivedData|dist-newstyle|zig-out|.+\.egg-info|\.((parcel|zig|sass)-cache|next|nuxt|svelte-kit|astro|angular|turbo|vite|pnpm-store|gradle|tox|nox|hypothesis|nyc_output|dart_tool|stack-work))$/;
/** Builds write to folders with these names, and so do people. */
const OUTPUT_IF_IGNORED =
  /^(target|dist|_?build|out|obj|bin|coverage|venv|deps|bundle|bazel-.+|cmake-build-.+|\.([\w-]*cache|build|output|yarn))$/;
/** Files by which tools say that a folder is theirs. */
const MARKERS = ["CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt", "autoload.php"];
/** Files that compilers and linters write beside the source. */
const BY_PRODUCT = /\.(tsbuildinfo|eslintcache|stylelintcache|coverage|pyc|class|o|d)$/;
/** Outside git there may be no `.gitignore`. */
const USUALLY_IGNORED = "target/\ndist/\nbuild/\nout/\nobj/\ncoverage/";

/** Where tools keep their own files among installed dependencies. pnpm, Bun and Deno keep the packages in a dot-folder. */
const CACHE_AMONG_DEPENDENCIES =
  /^(.*?\/)?(__pycache__|\.cache|\.lock|bin\/[aA]ctivate[^/]*|[^/]+\.tsbuildinfo|node_modules\/\.(?!(bin|pnpm|bun|deno|store)(\/|$))[^/]+)(?=\/|$)/s;

/** The cache that a path among installed dependencies is, or is in. */
export function cacheFolderOf(path: string): string | undefined {
  return CACHE_AMONG_DEPENDENCIES.exec(path)?.[0];
}

/** Whether writing this file can change the kind of others. */
export function bearsOnKinds(path: string): boolean {
  return [".gitignore", ...MARKERS].includes(basename(path));
}

/** Tells the kind of each path in a tree, from its ignore files. Paths are text, from the top, and need not exist. */
export class Ignores {
  readonly #home: string;
  #index: string | undefined;
  #exclude = "";
  #general?: Promise<string>;
  #generalFile = "";
  #tracked?: { size: number | undefined; listing: Promise<string> };
  readonly #rules = new Map<string, Ignore | undefined>();
  readonly #folders = new Map<string, DetailedKind>();
  readonly #holdsTracked = new Map<string, boolean>();

  constructor(
    private readonly root: string,
    home: Home,
    private readonly env: Env,
    /** Whether a marker has appeared since agents came, so that its folder may hold anyone's files. */
    private readonly isNewMarker: (marker: string) => boolean,
  ) {
    this.#home = relative(root, home.root);
    this.clearCache();
  }

  /** Reads the ignore files again when they next matter. The tree may also have become a repository, or ceased to be one. */
  clearCache(): void {
    const [own = "", common = ""] = gitFolders(this.root);
    const index = isCheckout(this.root) ? join(own, "index") : undefined;
    if (index !== this.#index) this.#general = undefined;
    this.#index = index;
    this.#exclude = join(common, "info", "exclude");
    for (const known of [this.#rules, this.#folders, this.#holdsTracked]) known.clear();
    // Any `git status` rewrites the index, but a change in what is tracked alters its size.
    if (this.#index && this.#tracked?.size !== lstat(this.#index)?.size) this.#tracked = undefined;
  }

  /** A folder is of a kind only if all in it is: one that holds a tracked file is source. */
  async kindOf(path: string, isFolder = false): Promise<Kind> {
    const kind = await this.#detailedKind(path, isFolder);
    return kind === "output" ? "data" : kind;
  }

  /** Whether a path is data of the sort that builds write: in an ignored `dist`, say, or an ignored `main.o`. */
  async isOutput(path: string, isFolder = false): Promise<boolean> {
    return (await this.#detailedKind(path, isFolder)) === "output";
  }

  /** The `node_modules`, Python environment or the like in which a path is installed. Caches in there are not. */
  async dependencyFolder(path: string): Promise<string | undefined> {
    if ((await this.#detailedKind(path, false)) !== "generated") return undefined;
    const top = foldersAbove(path).findLast((folder) => this.#folderKind(folder) === "generated");
    if (!top || cacheFolderOf(path.slice(top.lastIndexOf("/") + 1))) return undefined;
    // One in an ignored folder is a build's copy, or a test's.
    if (basename(top) === "node_modules") return this.#folderKind(folderOf(top)) === "source" ? top : undefined;
    const isMarked = (): boolean => ["pyvenv.cfg", "autoload.php"].some((name) => lstat(join(this.root, top, name)));
    return [".venv", "site-packages"].includes(basename(top)) || isMarked() ? top : undefined;
  }

  async #detailedKind(path: string, isFolder: boolean): Promise<DetailedKind> {
    this.#general ??= this.#findGeneralFile();
    this.#generalFile = await this.#general;
    const kind = isFolder ? this.#folderKind(path) : this.#fileKind(path);
    return kind !== "source" && (await this.#isTracked(path, isFolder)) ? "source" : kind;
  }

  async #findGeneralFile(): Promise<string> {
    const { root, env } = this;
    const asking = this.#index && gitIn(root, env)(["config", "core.excludesFile"]).catch(() => "");
    const named = toText((await asking) || "").trim();
    return named ? expandHome(named, env) : join(xdgFolder("XDG_CONFIG_HOME", env), "git", "ignore");
  }

  async #isTracked(path: string, isFolder: boolean): Promise<boolean> {
    if (!this.#index) return false;
    const git = gitIn(this.root, this.env);
    this.#tracked ??= {
      size: lstat(this.#index)?.size,
      listing: git(["ls-files", "-z", "--recurse-submodules"]).then(
        (names) => `\0${names}`,
        (error) => {
          this.#tracked = undefined;
          throw error;
        },
      ),
    };
    const listing = await this.#tracked.listing;
    const holds = (folder: string): boolean =>
      this.#holdsTracked.getOrInsertComputed(folder, () => listing.includes(`\0${toPath(folder)}/`));
    return (
      foldersAbove(path).reverse().every(holds) && (isFolder ? holds(path) : listing.includes(`\0${toPath(path)}\0`))
    );
  }

  #fileKind(path: string): DetailedKind {
    const around = this.#folderKind(folderOf(path));
    if (path === ".git") return "generated";
    if (around === "source" && path.endsWith("/.git")) return "loose";
    if (around === "generated" || (around === "source" && !this.#ruling(path))) return around;
    if (BY_PRODUCT.test(path)) return "output";
    return around === "source" ? "loose" : around;
  }

  #folderKind(folder: string): DetailedKind {
    if (folder === "") return "source";
    return this.#folders.getOrInsertComputed(folder, () => {
      const [around, name] = [this.#folderKind(folderOf(folder)), basename(folder)];
      if (around === "generated" || around === "loose") return around;
      if (folder === ".git" || folder.startsWith(STAGING) || isWithin(folder, this.#home)) return "generated";
      if (ALWAYS_GENERATED.test(name)) return "generated";
      if (name === ".git" && around === "source") return "loose";
      // Tools such as pytest and venv ignore their own folder from inside, and `build/*` is as common as `build/`.
      if (around === "source" && !(this.#ruling(`${folder}/`) ?? this.#ruling(`${folder}/\u{1}`))) return "source";
      const markers = MARKERS.map((marker) => `${folder}/${marker}`).filter((marker) => lstat(join(this.root, marker)));
      if (GENERATED_IF_IGNORED.test(name) || !markers.every(this.isNewMarker)) return "generated";
      // In a folder of data, a name such as `out` says little.
      const isNamed = OUTPUT_IF_IGNORED.test(name) && (around === "source" || this.#ruling(`${name}/`));
      return isNamed || markers.length > 0 || around === "output" ? "output" : "data";
    });
  }

  /** What the nearest ignore file that speaks of a path says. A folder's path ends in a slash. */
  #ruling(path: string): boolean | undefined {
    for (const above of [...foldersAbove(path.replace(/\/$/, "")), ""]) {
      const result = this.#rulesIn(above)?.test(path.slice(above ? above.length + 1 : 0));
      if (result?.ignored || result?.unignored) return result.ignored;
    }
    return undefined;
  }

  #rulesIn(folder: string): Ignore | undefined {
    return this.#rules.getOrInsertComputed(folder, () => {
      const general = (): string[] =>
        this.#index ? [this.#generalFile, this.#exclude].map(readText) : [USUALLY_IGNORED];
      const text = [...(folder ? [] : general()), readText(join(this.root, folder, ".gitignore"))].join("\n");
      return text.trim() ? ignore({ ignorecase: false, allowRelativePaths: true }).add(text) : undefined;
    });
  }
}
