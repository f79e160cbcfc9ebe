import { rmdirSync } from "node:fs";
import { cp, rm } from "node:fs/promises";
import { join } from "node:path";
import type { EndWrite, Journal } from "../changes/journal.ts";
import { ABSENT, isFolder } from "../changes/versions.ts";
import { inWords, type Path, toText } from "../git/byte-paths.ts";
import { log } from "../log.ts";
import { messageOf, Refusal } from "../refusal.ts";
import { asideFolder } from "../schemas/home.ts";
import { allowingPath } from "./rules.ts";

/**
 * Takes out of the tree the `strays` that are as the agent left them: new files outside its scope. One that someone
 * else has edited is theirs now, and one that is open waits. Gives a violation that lists those that were taken.
 */
export async function setAside(journal: Journal, strays: Set<Path>): Promise<Refusal | undefined> {
  const { tree, agent, turn } = journal;
  const chains = Map.groupBy(await journal.entries(), ({ path }) => path);
  const folder = join(asideFolder(tree.home, agent), `${turn}`);
  const taken: Path[] = [];
  // What is in a folder comes before the folder.
  for (const path of [...strays]
    .sort()
    .reverse()
    .filter((path) => !journal.isOpen(path))) {
    strays.delete(path);
    const all = chains.get(path) ?? [];
    const chain = all.slice(all.findLastIndex(({ before }) => before === ABSENT));
    const isOnlyOurs = chain.every(
      ({ author, before }, at) => author === "known" && before === (chain[at - 1]?.after ?? ABSENT),
    );
    const left = chain.at(-1)?.after;
    if (!left || !isOnlyOurs || left !== (await tree.versionAt(path, left))) continue;
    let end: EndWrite | undefined;
    try {
      end = await journal.begin(path, { afterwards: "stays" });
      if (isFolder(left)) rmdirSync(tree.file(path));
      else {
        const [from, to] = [tree.root, folder].map((top) => join(top, toText(path))) as [string, string];
        await cp(from, to, { recursive: true, verbatimSymlinks: true });
        await rm(from, { recursive: true });
        taken.push(path);
      }
    } catch (error) {
      // A folder stays if it leads to files in the scope.
      if (!isFolder(left)) log(`setting ${toText(path)} aside: ${messageOf(error)}`);
    }
    await end?.();
  }
  if (taken.length === 0) return undefined;
  const cause = `Set aside, as new files outside the scope: ${inWords(taken)}. They are in ${folder}.`;
  return new Refusal(
    "set_aside",
    cause,
    taken.map(toText),
    ...taken.map((path) => allowingPath(join(tree.root, toText(path)))),
  );
}
