import { appendFileSync } from "node:fs";
import { readFile, rm, stat, utimes } from "node:fs/promises";
import { isAbsolute, join, relative } from "node:path";
import { log } from "../log.ts";
import { messageOf } from "../refusal.ts";
import { attribute, type Call, type Evidence, type MayWrite } from "./attribution.ts";
import type { Changes, TurnRecord } from "./contract.ts";
import { Disk, ifMissing, writeWhole } from "./disk.ts";
import { changesOf, readTurn, writeTurn } from "./history.ts";
import { isWithin, type Path, toPath } from "./paths.ts";
import { survey } from "./survey.ts";
import { announce, listen, witness } from "./traffic.ts";
import type { Snapshot, Tree } from "./tree.ts";

/** While a call runs, the journal is touched this often, which tells `recover` when the daemon died. */
const PULSE_MS = 1000;

/** A journal's first line. Each further line is a Call. */
interface Opening {
  began: number;
  start: Snapshot;
}

/** Follows one turn in memory, and in a journal on disk for after a crash. */
export class Turn implements TurnRecord {
  private readonly folder: string;
  private readonly journal: string;
  private readonly calls: Call[] = [];
  private readonly scopes = new Map<string, MayWrite>();
  private readonly running = new Set<() => void>();
  private opening?: Promise<Opening>;
  private finished?: Promise<Changes>;
  private stopListening?: () => void;

  constructor(
    private readonly tree: Tree,
    private readonly key: string,
    private readonly turn: number,
    private readonly mayWrite: MayWrite,
  ) {
    this.folder = tree.vault.agentFolder(key);
    this.journal = join(this.folder, `${turn}.journal`);
  }

  async writing(files?: string[]): Promise<() => void> {
    const paths = files?.flatMap((file) => this.pathOf(file));
    if (paths?.length === 0 || this.finished) return () => {};
    this.opening ??= this.open().catch((error) => {
      this.stopListening?.();
      this.opening = undefined;
      throw error;
    });
    await this.opening;
    const before = paths && witness(this.tree, paths);
    await before?.saved;
    if (this.finished) return () => {};

    const { key, tree } = this;
    const disk = new Disk(tree.root);
    const folders = paths?.filter((path) => disk.folder(path)) ?? [];
    const inFolders = (name: string): boolean => folders.some((folder) => isWithin(toPath(name), folder));
    // A file tool that moves or deletes a folder changes files that it does not name, as a command does.
    const mayWrite = paths ? inFolders : this.mayWrite;
    const endCommand = !paths || folders.length > 0 ? announce(tree.root, { key, mayWrite }) : undefined;
    const endTool = before && announce(tree.root, { key, sights: before.sights });
    const pulse = setInterval(() => utimes(this.journal, new Date(), new Date()).catch(() => {}), PULSE_MS).unref();
    const done = (): void => {
      if (!this.running.delete(done)) return;
      clearInterval(pulse);
      endTool?.(witness(tree, paths ?? []).sights);
      endCommand?.();
    };
    this.running.add(done);
    return done;
  }

  finish(): Promise<Changes> {
    this.finished ??= (async (): Promise<Changes> => {
      const opening = await this.opening?.catch(() => undefined);
      if (!opening) return changesOf();
      for (const done of this.running) done();
      return this.close(opening, this.calls, Number.POSITIVE_INFINITY).finally(this.stopListening);
    })();
    return this.finished;
  }

  async recover(): Promise<Changes> {
    const closed = await readTurn(this.folder, this.turn);
    const text = await readFile(this.journal, "utf8").catch(ifMissing);
    if (closed || !text) return changesOf(closed?.edits);
    await this.tree.vault.enter(this.key);
    // The crash may have cut the last line short.
    const [opening, ...calls] = text
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
    return this.close(opening, calls, (await stat(this.journal)).mtimeMs + 2 * PULSE_MS);
  }

  private pathOf(file: string): Path[] {
    const path = relative(this.tree.root, file);
    const outside = !path || isAbsolute(path) || /^\.\.(\/|$)|(^|\/)\.git(\/|$)/i.test(path);
    return outside ? [] : [toPath(path)];
  }

  private async open(): Promise<Opening> {
    await this.tree.vault.enter(this.key);
    let written: number | undefined;
    const flush = (): void => {
      if (written === undefined) return;
      const lines = this.calls.slice(written).map((call) => `${JSON.stringify(call)}\n`);
      written = this.calls.length;
      try {
        appendFileSync(this.journal, lines.join(""));
      } catch (error) {
        log(`Could not write ${this.journal}: ${messageOf(error)}`);
      }
    };
    this.calls.length = 0;
    this.stopListening = listen(this.tree.root, ({ key, mayWrite, ...call }) => {
      this.calls.push({ ...call, own: key === this.key });
      if (mayWrite) this.scopes.set(call.id, mayWrite);
      flush();
    });
    const opening = { began: Date.now(), start: await this.tree.snapshot(this.key) };
    await writeWhole(this.journal, `${JSON.stringify(opening)}\n`);
    written = 0;
    flush();
    return opening;
  }

  private async close({ began, start }: Opening, calls: Call[], ended: number): Promise<Changes> {
    const evidence: Evidence = {
      ...(await survey(this.tree, this.key, start, { began, calls })),
      began,
      ended,
      calls,
      // After a crash the neighbours' scopes are unknown.
      mayWrite: ({ id, own }) => this.scopes.get(id) ?? (own ? this.mayWrite : () => true),
      alone: this.tree.owner !== undefined,
    };
    const edits = await attribute(evidence);
    await this.tree.vault.settled();
    if (edits.length > 0) await writeTurn(this.folder, { turn: this.turn, start: start.tree, edits });
    await rm(this.journal, { force: true });
    return changesOf(edits);
  }
}
