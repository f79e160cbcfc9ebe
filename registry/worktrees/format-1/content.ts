import type { Tree } from "../../changes/tree.ts";
import { ABSENT, hasContent, modeOf, partsOf, unread } from "../../changes/versions.ts";
import type { Path } from "../../git/byte-paths.ts";
import type { Git } from "../../git/git.ts";
import { entriesOf } from "../../git/repository.ts";
import type { Edit, Version } from "../../schemas/edits.ts";
import type { OldSnapshot } from "./old-files.ts";

const SHA256_DIGITS = 64;
/** Format 1 stored the modes of a umask of 002 as the usual ones. */
const GROUP_WRITABLE: Record<string, string> = { "100644": "100664", "100755": "100775" };

/** Reads the versions of format 1, for the files of one tree. They stay kept while `kept.protect()` is held. */
export class OldContent {
  constructor(
    readonly tree: Tree,
    /** Sees the objects of both the old folder and the project. */
    readonly git: Git,
  ) {}

  async filesOf({ tree, modes, leftOut }: OldSnapshot): Promise<Map<Path, Version>> {
    const files = await entriesOf(this.git, tree);
    for (const [path, mode] of modes)
      if (files.has(path)) files.set(path, `${mode} ${partsOf(files.get(path) ?? "").id}`);
    for (const [path, version] of leftOut) if (!path.endsWith("/")) files.set(path, version);
    return files;
  }

  async version(path: Path, old: Version): Promise<Version> {
    if (old === ABSENT) return old;
    const [{ mode, id }, stats] = [partsOf(old), this.tree.lstat(path)];
    if (mode === "unsaved") return stats && id === `${stats.size}:${stats.mtimeMs}` ? unread(stats) : `100644 ~${id}`;
    const present = stats && modeOf(stats);
    const bytes = id.length === SHA256_DIGITS && Buffer.from(await this.git(["cat-file", "blob", id]), "latin1");
    return `${present && present === GROUP_WRITABLE[mode] ? present : mode} ${bytes ? await this.tree.kept.put(bytes) : id}`;
  }

  /** With their content kept. */
  async edits<T extends Edit>(old: T[]): Promise<T[]> {
    const edits: T[] = [];
    for (const edit of old.filter(({ path }) => !path.endsWith("/"))) {
      edits.push({
        ...edit,
        before: await this.version(edit.path, edit.before),
        after: await this.version(edit.path, edit.after),
      });
    }
    await this.keep(edits.flatMap(({ before, after }) => [before, after]));
    return edits;
  }

  keep(versions: Version[]): Promise<void> {
    return this.tree.kept.fetch(versions.filter(hasContent), this.git);
  }
}
