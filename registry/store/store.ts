import type { Database } from "bun:sqlite";
import { open } from "node:fs/promises";
import { log } from "../log.ts";
import { messageOf } from "../refusal.ts";
import { AgentRows } from "./agents.ts";
import { BatchRows } from "./batches.ts";
import { explained, openDatabase } from "./database.ts";
import { FrameRows } from "./frames.ts";
import { JournalRows } from "./journal.ts";
import { NewWorktreeRows } from "./new-worktrees.ts";
import { NoticeRows } from "./notices.ts";
import { ProjectRows } from "./projects.ts";
import { ReceiptRows } from "./receipts.ts";
import { RemovedRows } from "./removed.ts";
import { RewriteRows } from "./rewrites.ts";
import { SnapshotRows } from "./snapshots.ts";
import { SpendingRows } from "./spending.ts";
import { TurnRows } from "./turns.ts";
import { WorktreeRows } from "./worktrees.ts";

export class Store {
  readonly agents: AgentRows;
  readonly batches: BatchRows;
  readonly turns: TurnRows;
  readonly frames: FrameRows;
  readonly notices: NoticeRows;
  readonly spending: SpendingRows;
  readonly receipts: ReceiptRows;
  readonly newWorktrees: NewWorktreeRows;
  readonly journal: JournalRows;
  readonly rewrites: RewriteRows;
  readonly snapshots: SnapshotRows;
  readonly removed: RemovedRows;
  readonly worktrees: WorktreeRows;
  readonly projects: ProjectRows;
  readonly #database: Database;
  readonly #transaction: (writes: () => unknown) => unknown;

  constructor(readonly file: string) {
    this.#database = openDatabase(file);
    this.#transaction = this.#database.transaction((writes: () => unknown) => writes());
    this.agents = new AgentRows(this.#database);
    this.batches = new BatchRows(this.#database);
    this.turns = new TurnRows(this.#database);
    this.frames = new FrameRows(this.#database);
    this.notices = new NoticeRows(this.#database);
    this.spending = new SpendingRows(this.#database);
    this.receipts = new ReceiptRows(this.#database);
    this.newWorktrees = new NewWorktreeRows(this.#database);
    this.journal = new JournalRows(this.#database);
    this.rewrites = new RewriteRows(this.#database);
    this.snapshots = new SnapshotRows(this.#database);
    this.removed = new RemovedRows(this.#database);
    this.worktrees = new WorktreeRows(this.#database);
    this.projects = new ProjectRows(this.#database);
  }

  /** All of the writes or none. Once it returns, they survive the daemon's death. */
  atomically<T>(writes: () => T): T {
    try {
      return this.#transaction(writes) as T;
    } catch (error) {
      throw explained(error, this.file);
    }
  }

  /** For bookkeeping that is better skipped on a full disk than made to fail the call. */
  ifRoom(writes: () => void): void {
    try {
      writes();
    } catch (error) {
      log(messageOf(explained(error, this.file)));
    }
  }

  /** Makes what was written survive a power cut too, without holding up other calls as a synchronous commit would. */
  async flush(): Promise<void> {
    await using journal = await open(`${this.file}-wal`, "r");
    await journal.datasync();
  }

  close(): void {
    this.#database.close();
  }
}
