import { appendFile, rm } from "node:fs/promises";
import type { Kept } from "../changes/kept.ts";
import { rewrite } from "../changes/rewrite.ts";
import { ABSENT, isFolder, partsOf } from "../changes/versions.ts";
import { type Path, toText } from "../git/byte-paths.ts";
import { isWithin } from "../paths.ts";
import { Refusal } from "../refusal.ts";
import type { Edit } from "../schemas/edits.ts";
import type { Remote } from "../store/records.ts";
import { planEdits } from "../worktrees/apply.ts";
import { asInGit } from "../worktrees/commits.ts";
import type { Worktree } from "../worktrees/worktree.ts";
import type { Host } from "./host.ts";
import { type Address, type ChangedFile, PIECE } from "./protocol.ts";

/** macOS ignores some invisible characters in a name, so they could hide one of these. */
const INVISIBLE = /\p{Default_Ignorable_Code_Point}/gu;
const FORBIDDEN = /^(|\.|\.\.|\.git|\.claude)$|\0/i;

/** What another machine sends is data. It stays in the tree, and out of the folders from which programs are run. */
export function mayArrive(path: string): boolean {
  const names = toText(path).replace(INVISIBLE, "").split("/");
  return !/[^\0-\xff]/.test(path) && !names.some((name) => FORBIDDEN.test(name));
}

/** Gives the content's id. */
async function download(kept: Kept, host: Host, address: Address, file: ChangedFile): Promise<string> {
  const { path, size, base64 } = file;
  if (base64 !== undefined) return kept.put(Buffer.from(base64, "base64"));
  const draft = kept.draft();
  try {
    for (let at = 0; at === 0 || at < size; at += PIECE)
      await appendFile(draft, await host.ask("read", { ...address, path, at }), "base64");
    return partsOf(await kept.capture(Buffer.from(draft), "goes")).id;
  } finally {
    await rm(draft, { force: true });
  }
}

/**
 * Makes a turn's changes to the worktree here and enters them in its journal, all or nothing. From then on they are
 * like any worktree agent's work. Doing it twice is the same as once. Gives the paths that may not arrive.
 */
export async function fetchFiles(
  worktree: Worktree,
  host: Host,
  { project, leftOut = [] }: Remote,
  turn: number,
  changed: ChangedFile[],
): Promise<Path[]> {
  const address = { project, key: worktree.key };
  // The agent has not seen a file that was left out, so what it wrote at that path must not replace it.
  const { files = [], refused = [] } = Object.groupBy(changed, ({ path }) =>
    mayArrive(path) && !leftOut.some((left) => isWithin(path, left)) ? "files" : "refused",
  );
  if (files.length > 0) await applyFiles(worktree, host, address, turn, files);
  return refused.map(({ path }) => path);
}

function applyFiles(
  worktree: Worktree,
  host: Host,
  address: Address,
  turn: number,
  files: ChangedFile[],
): Promise<void> {
  return worktree
    .exclusively(async () => {
      const { tree } = worktree;
      const edits: Edit[] = [];
      for (const file of files) {
        const present = await tree.versionAt(file.path);
        const before = isFolder(present) ? ABSENT : present;
        const id = file.mode && (await download(tree.kept, host, address, file));
        // Only the right to execute travels, so a file keeps its other permissions.
        const mode = partsOf(asInGit(before)).mode === file.mode ? partsOf(before).mode : file.mode;
        const after = id && `${mode} ${id}`;
        if (after !== before) edits.push({ path: file.path, before, after });
      }
      if (edits.length === 0) return;
      const inTheWay = (names: string): string => `These changed in ${worktree.root} just now: ${names}.`;
      const plan = await planEdits(tree, edits, worktree.folder, inTheWay);
      const journal = worktree.journal();
      const byPath = new Map(files.map((file) => [file.path, file]));
      await journal.startTurn(turn);
      await rewrite([plan], worktree.key, () => {
        for (const edit of plan.edits) {
          const { author = "known", tool } = byPath.get(edit.path) ?? {};
          journal.record(Object.assign({ tool }, edit), author);
        }
      });
    })
    .catch((error) => {
      throw error instanceof Refusal
        ? new Refusal(
            "machine_failed",
            `Its work is still on ${host.name}, and comes with its next turn. ${error.message}`,
            host.name,
          )
        : error;
    });
}
