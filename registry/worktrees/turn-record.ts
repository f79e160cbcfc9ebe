import { appendFileSync } from "node:fs";
import { readFile, rm, stat, utimes } from "node:fs/promises";
import { join, relative } from "node:path";
import { ifMissing } from "../files.ts";
import { type Path, toPath } from "../git/paths.ts";
import { log } from "../log.ts";
import { serially } from "../pace.ts";
import { isWithin } from "../paths.ts";
import { messageOf } from "../refusal.ts";
import { attribute, type CreditedEdit, type Happening, isCall, isSurvey } from "./attribution.ts";
import type { Changes, MayWrite, TurnRecord } from "./contract.ts";
import { Disk } from "./disk.ts";
import { pathsOf } from "./edits.ts";
import { changesOf, readTurn, standingTurns, writeTurn } from "./history.ts";
import { firstVersions, survey } from "./survey.ts";
import { announce, listen, Witness } from "./traffic.ts";
import type { Tree } from "./tree.ts";

/** While a call runs, the journal is touched this often, which tells `recover` when the daemon died. */
const PULSE_MS = 1000;
/** A command waits for a new survey if the last is older, so that what others wrote meanwhile is not lost to it. */
const FRESH_MS = 1000;
const ANYTHING: MayWrite = () => true;

/** The turns that have begun to write and not finished, by their agent's folder. */
const writingTurns = new Map<string, Turn>();

/** Follows one turn in memory, and in a journal on disk for after a crash. */
export class Turn implements TurnRecord {
  readonly #tree: Tree;
  readonly #key: string;
  readonly #turn: number;
  readonly #mayWrite: MayWrite;
  readonly #folder: string;
  readonly #journal: string;
  readonly #scopes = new Map<string, MayWrite>();
  readonly #running = new Set<() => void>();
  #happenings: Happening[] = [];
  #surveyed?: number;
  #finished?: Promise<Changes>;
  #stopListening?: () => void;

  constructor(tree: Tree, key: string, turn: number, mayWrite: MayWrite) {
    this.#tree = tree;
    this.#key = key;
    this.#turn = turn;
    this.#mayWrite = mayWrite;
    this.#folder = tree.vault.agentFolder(key);
    this.#journal = join(this.#folder, `${turn}.journal`);
  }

  /** The edits of an agent's turns that have not been undone, the running one included. */
  static async editsSoFar(folder: string): Promise<CreditedEdit[]> {
    const turn = writingTurns.get(folder);
    const finished = async (): Promise<CreditedEdit[]> => (await standingTurns(folder)).flatMap(({ edits }) => edits);
    if (!turn) return finished();
    // In the turn's queue, so that one which ends just now counts exactly once.
    return serially(turn.#journal, async () => {
      const isOpen = turn.#surveyed && !(await readTurn(folder, turn.#turn));
      return (await finished()).concat(isOpen ? await turn.#edits(Infinity) : []);
    });
  }

  async writing(files?: string[], aimed: string[] = []): Promise<() => void> {
    const [key, tree] = [this.#key, this.#tree];
    const paths = files?.flatMap((file) => this.#pathOf(file));
    if (paths?.length === 0 || this.#finished) return () => {};
    // A file tool that moves or deletes a folder changes files that it does not name, as a command does.
    const sweeping = !paths || paths.some((path) => new Disk(tree.root).folder(path));
    await serially(this.#journal, () => this.#getReady(sweeping));
    const witness = new Witness(tree);
    const sights = paths?.map(witness.see);
    await witness.saved();
    if (this.#finished) return () => {};

    const mayWrite: MayWrite = paths ? (name) => paths.some((path) => isWithin(toPath(name), path)) : this.#mayWrite;
    const aims = aimed.flatMap((file) => this.#pathOf(file));
    const endCommand = sweeping ? announce(tree.root, { key, mayWrite, aims }) : undefined;
    const endTool = sights && announce(tree.root, { key, sights });
    const pulse = setInterval(() => utimes(this.#journal, new Date(), new Date()).catch(() => {}), PULSE_MS).unref();
    const done = (): void => {
      if (!this.#running.delete(done)) return;
      clearInterval(pulse);
      endTool?.(paths?.map(witness.see));
      endCommand?.();
    };
    this.#running.add(done);
    return done;
  }

  finish(): Promise<Changes> {
    for (const done of this.#running) done();
    this.#finished ??= serially(this.#journal, async () =>
      this.#surveyed ? this.#close(Infinity) : changesOf(),
    ).finally(() => {
      this.#stopListening?.();
      if (writingTurns.get(this.#folder) === this) writingTurns.delete(this.#folder);
    });
    return this.#finished;
  }

  async recover(): Promise<Changes> {
    const closed = await readTurn(this.#folder, this.#turn);
    const text = await readFile(this.#journal, "utf8").catch(ifMissing);
    if (closed || !text) return changesOf(closed?.edits);
    await this.#tree.vault.enter(this.#key);
    // The crash may have cut the last line short.
    const lines = text.split("\n").slice(0, -1);
    this.#happenings = lines.map((line) => JSON.parse(line));
    return this.#close((await stat(this.#journal)).mtimeMs + 2 * PULSE_MS);
  }

  #pathOf(file: string): Path[] {
    const path = relative(this.#tree.root, file);
    return !path || /^\.\.(\/|$)|(^|\/)\.git(\/|$)/i.test(path) ? [] : [toPath(path)];
  }

  #note(happening: Happening): void {
    this.#happenings.push(happening);
    try {
      appendFileSync(this.#journal, `${JSON.stringify(happening)}\n`, { mode: 0o600 });
    } catch (error) {
      log(`Could not write ${this.#journal}: ${messageOf(error)}`);
    }
  }

  async #getReady(sweeping: boolean): Promise<void> {
    if (!this.#stopListening) {
      await this.#tree.vault.enter(this.#key);
      writingTurns.set(this.#folder, this);
      this.#stopListening = listen(this.#tree.root, ({ key, mayWrite, ...call }) => {
        if (mayWrite) this.#scopes.set(call.id, mayWrite);
        this.#note({ ...call, own: key === this.#key });
      });
    }
    if (this.#surveyed && (!sweeping || this.#tree.owner || Date.now() - this.#surveyed < FRESH_MS)) return;
    this.#note(await survey(this.#tree, this.#key, this.#happenings));
    this.#surveyed = Date.now();
  }

  async #edits(ended: number): Promise<CreditedEdit[]> {
    const [tree, happenings] = [this.#tree, this.#happenings];
    const calls = happenings.filter(isCall).filter(({ own }) => own);
    const scanned = tree.owner !== undefined || calls.some(({ sights }) => !sights);
    const end = scanned ? await survey(tree, this.#key, happenings) : undefined;
    // Surveys see few ignored files, so what the file tools named gets a last look of its own.
    const named = new Set(pathsOf(calls.flatMap(({ sights }) => sights ?? [])));
    const sights = (end?.sights ?? []).concat([...named].map(new Witness(tree).see));
    const history = [...happenings, end ? { ...end, sights } : { id: "end", own: false, time: Date.now(), sights }];
    const edits = await attribute({
      happenings: history,
      first: await firstVersions(tree, history),
      ended,
      // After a crash the neighbours' scopes are unknown.
      mayWrite: ({ id, own }) => this.#scopes.get(id) ?? (own ? this.#mayWrite : ANYTHING),
      alone: tree.owner !== undefined,
    });
    await tree.vault.settled();
    return edits;
  }

  async #close(ended: number): Promise<Changes> {
    const edits = await this.#edits(ended);
    const start = this.#happenings.find(isSurvey);
    if (start && edits.length > 0)
      await writeTurn(this.#folder, { turn: this.#turn, start: start.snapshot.tree, edits });
    this.#stopListening?.();
    await rm(this.#journal, { force: true });
    return changesOf(edits);
  }
}
