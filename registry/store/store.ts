import { open } from "node:fs/promises";
import { log } from "../log.ts";
import { messageOf } from "../refusal.ts";
import { AgentRows } from "./agents.ts";
import { BatchRows } from "./batches.ts";
import { explained, openDatabase } from "./database.ts";
import { DependencyRows } from "./dependencies.ts";
import { FrameRows } from "./frames.ts";
import { JournalRows } from "./journal.ts";
import { NewWorktreeRows } from "./new-worktrees.ts";
import { NoticeRows } from "./notices.ts";
import { ProjectRows } from "./projects.ts";
import { PullRequestRows } from "./pull-requests.ts";
import { ReceiptRows } from "./receipts.ts";
import { RemovedRows } from "./removed.ts";
import { RewriteRows } from "./rewrites.ts";
import { Rows } from "./rows.ts";
import { SnapshotRows } from "./snapshots.ts";
import { SpendingRows } from "./spending.ts";
import { TurnRows } from "./turns.ts";
import { WorktreeRows } from "./worktrees.ts";

export class Store extends Rows {
  readonly agents = new AgentRows(this.database);
  readonly batches = new BatchRows(this.database);
  readonly dependencies = new DependencyRows(this.database);
  readonly turns = new TurnRows(this.database);
  readonly frames = new FrameRows(this.database);
  readonly notices = new NoticeRows(this.database);
  readonly spending = new SpendingRows(this.database);
  readonly receipts = new ReceiptRows(this.database);
  readonly newWorktrees = new NewWorktreeRows(this.database);
  readonly journal = new JournalRows(this.database);
  readonly rewrites = new RewriteRows(this.database);
  readonly snapshots = new SnapshotRows(this.database);
  readonly removed = new RemovedRows(this.database);
  readonly worktrees = new WorktreeRows(this.database);
  readonly projects = new ProjectRows(this.database);
  readonly pullRequests = new PullRequestRows(this.database);
  readonly #transaction = this.database.transaction((writes: () => unknown) => writes());

  constructor(readonly file: string) {
    super(openDatabase(file));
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
    this.database.close();
  }
}
