import { join } from "node:path";
import { look } from "../files.ts";
import { gitFolders } from "../git/project.ts";
import { gitIn, textRecords } from "../git/run.ts";
import type { Setting } from "./bounds.ts";

/**
 * A sandboxed command cannot move HEAD, so a checkout or pull during it is the user's, and no repair may revert it.
 * The result gives the files that such a move has brought to their present state.
 */
export function followHead({ root, env }: Setting): () => Promise<Set<string>> {
  const reflog = join(gitFolders(root)[0] ?? "", "logs", "HEAD");
  const known = look(reflog)?.size ?? 0;
  return async () => {
    if ((look(reflog)?.size ?? 0) <= known) return new Set();
    const from = /^\w*[1-9a-f]\w*/.exec(
      await Bun.file(reflog)
        .slice(known, known + 64)
        .text(),
    )?.[0];
    if (!from) return new Set();
    const differing = async (...query: string[]): Promise<Set<string>> => {
      const names = textRecords(await gitIn(root, env)([...query, "-z", "--name-only"]));
      return new Set(names.map((name) => `${root}/${name}`));
    };
    return (await differing("diff-tree", "-r", from, "HEAD")).difference(await differing("diff-files"));
  };
}
