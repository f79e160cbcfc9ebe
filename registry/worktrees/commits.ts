import { chmodSync, constants, mkdirSync, readFileSync, readlinkSync, symlinkSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { folded } from "../changes/spelling.ts";
import type { Tree } from "../changes/tree.ts";
import { ABSENT, LINK, partsOf, permissionsOf } from "../changes/versions.ts";
import { folderOf, foldersAbove, onDisk, type Path, toText } from "../git/byte-paths.ts";
import { asRecords, type Git, gitIn } from "../git/git.ts";
import { gitFolders, isCheckout } from "../git/project.ts";
import { type Entries, entriesOf, ignoresCase, SUBMODULE } from "../git/repository.ts";
import { paced } from "../pace.ts";
import type { Version } from "../schemas/edits.ts";
import type { Env } from "../schemas/home.ts";
import { removeFolder } from "./folders.ts";

export const DELEG8: Env = {
  GIT_AUTHOR_NAME: "deleg8",
  GIT_AUTHOR_EMAIL: "deleg8@localhost",
  GIT_COMMITTER_NAME: "deleg8",
  GIT_COMMITTER_EMAIL: "deleg8@localhost",
};

/** Git keeps no permissions but the owner's right to execute. */
export function asInGit(version: Version): Version {
  const { mode, id } = partsOf(version);
  return version === ABSENT || mode === LINK
    ? version
    : `${permissionsOf(version) & 0o100 ? "100755" : "100644"} ${id}`;
}

export interface NewCommit {
  /** Where the content is kept. */
  checkout: Tree;
  env: Env;
  /** The top of the tree whose repository takes the commit. */
  root: string;
  /** Empty for a first commit. */
  parent: string;
  /** For a merge, its parents. `parent` is then only the tree to start from. */
  merges?: string[];
  paths: Path[];
  /** What a path is to hold. `committed` gives the parent's version, as a checkout would have it. */
  versionAt(path: Path, committed: () => Promise<Version>): Promise<Version> | Version;
  /** Where a file lies whose content could not be kept. */
  fileAt?(path: Path): Buffer;
  message: string;
  /** Variables that name the author. */
  identity: Env;
  isSigned?: boolean;
  /** Told of each commit that is made in a submodule. Without it, submodules are left as they are. */
  inSubmodule?(git: Git, commit: string): void;
}

/** The commit's part that lies in a submodule. */
function within(commit: NewCommit, folder: Path, parent: string, paths: Path[]): NewCommit {
  return {
    ...commit,
    root: join(commit.root, toText(folder)),
    parent,
    merges: undefined,
    paths: paths.map((path) => path.slice(folder.length + 1)),
    versionAt: (path, committed) => commit.versionAt(`${folder}/${path}`, committed),
    fileAt: commit.fileAt && ((path) => commit.fileAt?.(`${folder}/${path}`) as Buffer),
  };
}

/**
 * Where the disk ignores case and accents, git may spell a name otherwise than the disk does. Gives git's spelling of each
 * path, unless the `paths` have both, as those of a rename do.
 */
function spellingIn(entries: Entries, paths: Path[]): (path: Path) => Path {
  const withFolders = (all: Path[]): Set<Path> => new Set(all.flatMap((path) => [path, ...foldersAbove(path)]));
  const [inGit, named] = [withFolders([...entries.keys()]), withFolders(paths)];
  const byFolded = new Map([...inGit.difference(named)].map((path) => [folded(path), path]));
  const spell = (path: Path): Path => {
    if (!path || inGit.has(path)) return path;
    return byFolded.get(folded(path)) ?? join(spell(folderOf(path)), basename(path));
  };
  return spell;
}

async function writeFile(
  { checkout: { kept }, fileAt }: NewCommit,
  path: Path,
  version: Version,
  file: Buffer,
): Promise<void> {
  const other = kept.has(version) ? undefined : fileAt?.(path);
  mkdirSync(file.subarray(0, file.lastIndexOf("/")), { recursive: true });
  if (partsOf(version).mode === LINK) {
    return symlinkSync(other ? readlinkSync(other, "buffer") : readFileSync(kept.file(version)), file);
  }
  await copyFile(other ?? kept.file(version), file, constants.COPYFILE_FICLONE);
  chmodSync(file, permissionsOf(asInGit(version)));
}

/**
 * Commits files as the user's own `git add` would, through filters such as LFS and git-crypt. It works in a folder and
 * an index of its own, so no program of an agent's runs as a filter. Gives the parent if nothing changes. No ref moves.
 * The files' content is kept only while the caller holds `kept.protect()`.
 */
export async function makeCommit(commit: NewCommit): Promise<string> {
  const { checkout, env, root, parent, merges, inSubmodule } = commit;
  if (parent && !merges && commit.paths.length === 0) return parent;
  const folder = checkout.kept.draft();
  const [top, smudged] = [join(folder, "files"), join(folder, "parent")];
  const variables = { GIT_DIR: gitFolders(root)[0] ?? "", GIT_WORK_TREE: top, GIT_INDEX_FILE: join(folder, "index") };
  const git = gitIn(top, env, variables);
  mkdirSync(top, { recursive: true });
  try {
    const [entries, isFolding] = await Promise.all([
      entriesOf(git, parent),
      ignoresCase(git),
      git(["read-tree", parent || "--empty"]),
    ]);
    const inGit = isFolding ? spellingIn(entries, commit.paths) : (path: Path): Path => path;
    // One that is not checked out has nowhere to take a commit, so its files go in as plain ones rather than be lost.
    const isSubmodule = (path: Path): boolean =>
      !!entries.get(path)?.startsWith(SUBMODULE) && (!inSubmodule || isCheckout(join(root, toText(path))));
    const groups = Map.groupBy(new Set(commit.paths), (path) => foldersAbove(path).find(isSubmodule) ?? "");
    const paths = groups.get("") ?? [];

    let checkedOut: Promise<unknown> | undefined;
    const committed = async (path: Path): Promise<Version> => {
      const input = (): string =>
        asRecords(paths.map(inGit).filter((each) => entries.get(each)?.startsWith(SUBMODULE) === false));
      checkedOut ??= git(["checkout-index", `--prefix=${smudged}/`, "-z", "--stdin"], { input: input() });
      await checkedOut;
      const version = entries.has(path) ? await checkout.kept.capture(onDisk(smudged, path), "stays") : ABSENT;
      return asInGit(version);
    };
    const wanted = new Map<Path, Version>();
    await paced(paths, async (path) => wanted.set(path, await commit.versionAt(path, () => committed(inGit(path)))));
    await checkout.fetch([...wanted.values()]);
    const { gone = [], present = [] } = Object.groupBy(paths, (path) =>
      wanted.get(path) === ABSENT ? "gone" : "present",
    );
    await paced(present, (path) => writeFile(commit, path, wanted.get(path) as Version, onDisk(top, inGit(path))));
    if (gone.length > 0)
      await git(["update-index", "--force-remove", "-z", "--stdin"], { input: asRecords(gone.map(inGit)) });
    await git(["update-index", "--add", "--replace", "-z", "--stdin"], { input: asRecords(present.map(inGit)) });

    for (const [path, inside] of groups) {
      if (!path || !inSubmodule) continue;
      const part = within(commit, path, partsOf(entries.get(path) ?? "").id, inside);
      const made = await makeCommit(part);
      if (made !== part.parent) inSubmodule(gitIn(part.root, env), made);
      await git(["update-index", "-z", "--index-info"], { input: asRecords([`${SUBMODULE} ${made}\t${path}`]) });
    }
    const [tree, before] = await Promise.all([
      git(["write-tree", "--missing-ok"]),
      parent && git(["rev-parse", `${parent}^{tree}`]),
    ]);
    if (tree === before && !merges) return parent;
    const input = Buffer.from(`${commit.message.trim()}\n`).toString("latin1");
    const args = [
      "commit-tree",
      commit.isSigned ? "--gpg-sign" : "--no-gpg-sign",
      ...(merges ?? [parent]).flatMap((id) => (id ? ["-p", id] : [])),
      tree.trim(),
    ];
    return (await git(args, { env: commit.identity, input })).trim();
  } finally {
    await removeFolder(folder);
  }
}
