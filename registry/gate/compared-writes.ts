import { join, resolve } from "node:path";
import { inBackground } from "../background.ts";
import { Comparison, type Suspect } from "../changes/comparison.ts";
import type { Journal } from "../changes/journal.ts";
import { isFolder } from "../changes/versions.ts";
import { toText } from "../git/byte-paths.ts";
import { shown } from "../paths.ts";
import { findTagged, newTag } from "../processes/tags.ts";
import { Refusal } from "../refusal.ts";
import { accessIn, plannedPaths, type WritePlan } from "../sandbox/plan.ts";
import { SEATBELT } from "../sandbox/seatbelt.ts";
import type { Edit } from "../schemas/edits.ts";
import type { Spelling } from "./commands.ts";
import { ComparedPatches } from "./compared-patches.ts";
import { managerCommand } from "./installers.ts";
import { narrowedPlan } from "./narrow.ts";
import { holdPlace, leavePlace } from "./placeholder.ts";
import type { Recorder, RecorderOwner } from "./recorder.ts";
import { allowingPath } from "./rules.ts";

/** Infers what commands wrote by comparing the tree, where no watcher can see it. */
export class ComparedWrites implements Recorder {
  /** The plan that the last command ran under. */
  #plan: WritePlan | undefined;
  /** Carried by what runs inside the wrapper, by which background jobs are found. */
  readonly #tag = newTag();
  /** The processes that carried the tag before the first command: a backend that runs inside the wrapper itself. */
  #backend: number[] | undefined;

  constructor(
    private readonly gate: RecorderOwner,
    private readonly journal: Journal,
    private readonly sandbox: string[] | undefined,
  ) {}

  get #settings(): string {
    return join(this.gate.scope.workplace.root, ".claude");
  }

  get #patches(): ComparedPatches {
    return ComparedPatches.of(this.journal.tree, this.gate.scope.workplace.projectRoot);
  }

  async wrap(): Promise<{ plan: WritePlan; launcher: string[] }> {
    const { scope } = this.gate;
    const { root, projectRoot, rules } = scope.workplace;
    const seatbelt = this.sandbox?.[0] === SEATBELT;
    const launcher = ["/usr/bin/env", `${this.#tag}=1`];
    if (!this.sandbox) return { plan: scope.plan(), launcher };
    if (!seatbelt && root === projectRoot && rules.sandbox !== "read-only") holdPlace(this.#settings, this);
    this.#plan = await narrowedPlan(scope, seatbelt);
    return { plan: this.#plan, launcher };
  }

  async startCommand(command: Spelling[] = []): Promise<() => Promise<void>> {
    if (this.gate.scope.workplace.rules.sandbox === "read-only") return async () => {};
    this.#backend ??= await findTagged(this.#tag);
    const { scope } = this.gate;
    const commands = command.map(({ text }) => text.split(" "));
    const named = [...scope.named, ...commands.flat().map((word) => resolve(scope.workplace.cwd, word))];
    const installs = commands.some((words) => managerCommand(words)?.installs);
    await this.#patches.begin(this.#suspect(), named, installs);
    return Comparison.of(this.journal.tree).begin(this.#suspect());
  }

  /** Compares for a command that a crash cut. */
  recover(): Promise<void> {
    return Comparison.of(this.journal.tree).recover(this.#suspect());
  }

  async tidy(): Promise<void> {
    leavePlace(this.#settings, this);
    // One that fails is made again before the journal is next read.
    await Comparison.of(this.journal.tree)
      .followJobs(this.journal)
      .catch(() => {});
    await this.#patches.end(this.journal).catch(() => this.journal.retry(() => this.#patches.end(this.journal)));
  }

  close(): void {
    inBackground(this.journal.waitFor(this.tidy()));
  }

  #suspect(): Suspect {
    const { gate, journal } = this;
    const { scope } = gate;
    const { root, projectRoot, cwd } = scope.workplace;
    const entries = this.#plan && plannedPaths(this.#plan);
    const fileOf = ({ path }: Edit): string => join(root, toText(path));
    const isAFolder = ({ before, after }: Edit): boolean => isFolder(before) || isFolder(after);
    const mayHave = async (edit: Edit): Promise<boolean> =>
      !scope.barrier(fileOf(edit), "command") && !(await scope.outside(fileOf(edit), isAFolder(edit)));
    return {
      journal,
      alone: root !== projectRoot,
      hasJobs: async () => (await findTagged(this.#tag)).some((pid) => !this.#backend?.includes(pid)),
      async reach(edit): Promise<"allowed" | "able" | undefined> {
        if (await mayHave(edit)) return "allowed";
        return !entries || accessIn(entries, fileOf(edit)) === "writable" ? "able" : undefined;
      },
      trespassed(edit): void {
        if (isAFolder(edit)) return;
        const path = shown(fileOf(edit), cwd);
        const cause = `${path} changed while a command ran, and is not yours to change. It was left as it is.`;
        gate.report(new Refusal("denied_write", cause, path, allowingPath(path)));
      },
    };
  }
}
