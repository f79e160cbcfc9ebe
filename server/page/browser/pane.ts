import { messageOf } from "../../../registry/refusal.ts";
import type { Inspected, OverviewRow, Patch } from "../../../registry/schemas/results.ts";
import { duration } from "../../../registry/text.ts";
import { dotted, nowText, toneOf, usageText } from "../../cli/words.ts";
import { call } from "./api.ts";
import { drawDiff } from "./diff.ts";
import { byId, fill } from "./dom.ts";
import { drawEvidence } from "./evidence.ts";
import { Transcript } from "./transcript.ts";

/** A diff reads the disk, so a running agent's is fetched no more often than this. */
const DIFF_MS = 3000;

const tabs = [...byId("tabs").querySelectorAll("button")];
const panelOf = (tab: HTMLElement): HTMLElement => byId(tab.getAttribute("aria-controls") ?? "");

/** The selected agent. One request is under way at a time, so a slow page only skips states. */
class Pane {
  readonly closed = new AbortController();
  readonly transcript: Transcript;
  /** The diff on show may be out of date. */
  owesDiff = false;
  #loading = false;
  #stale = false;
  #diffAt = 0;

  constructor(public row: OverviewRow) {
    this.transcript = new Transcript(row.agent_id);
    byId("merge").hidden = true;
    drawEvidence(row);
    drawDiff({ diff: "", note: "Reading the diff…" });
  }

  async refresh(withDiff = false): Promise<void> {
    if (withDiff) this.#diffAt = 0;
    this.#stale = true;
    if (this.#loading) return;
    this.#loading = true;
    while (this.#stale && !this.closed.signal.aborted) {
      this.#stale = false;
      // The overview says what is wrong: the daemon is away, or the agent has gone.
      await this.#load().catch(() => {});
    }
    this.#loading = false;
  }

  async #load(): Promise<void> {
    const { agent_id } = this.row;
    const { signal } = this.closed;
    const input = { agent_id, after: this.transcript.last };
    const { agent, worktree, frames } = await call<Inspected>("inspect", input, signal);
    signal.throwIfAborted();
    this.transcript.add(frames);
    drawEvidence(agent);
    byId("merge").hidden = !worktree;

    const wanted = !byId("diff").hidden;
    this.owesDiff = wanted && agent.state === "running" && Date.now() < this.#diffAt + DIFF_MS;
    if (!wanted || this.owesDiff) return;
    const failed = (error: unknown): Patch => ({ diff: "", note: messageOf(error) });
    const patch = await call<Patch>("patch", { agent_id }, signal).catch(failed);
    signal.throwIfAborted();
    this.#diffAt = Date.now();
    drawDiff(patch);
  }
}

let pane: Pane | undefined;

function drawHead(row: OverviewRow): void {
  const { agent_id, state, outcome, backend, model, usage, activity_since } = row;
  const busy = state === "running" || state === "queued";
  const now = activity_since ? `${nowText(row)} (${duration(Date.now() - activity_since)})` : nowText(row);
  fill(byId("name"), agent_id);
  fill(byId("state"), dotted(state, outcome?.replace("_", " "))).className = `state ${toneOf(row)}`;
  fill(byId("about"), dotted(backend, model, usageText(usage), now));
  byId<HTMLButtonElement>("stop").disabled = !busy;
  byId("mode").hidden = state !== "running";
  for (const id of ["merge", "undo"]) byId<HTMLButtonElement>(id).disabled = state === "running";
}

export function drawPane(row: OverviewRow | undefined): void {
  const before = pane?.row;
  if (row?.key !== before?.key) {
    pane?.closed.abort();
    pane = row && new Pane(row);
  }
  byId("pane").hidden = !row;
  if (!row || !pane) return;
  pane.row = row;
  drawHead(row);
  if (pane.owesDiff || JSON.stringify(row) !== JSON.stringify(before)) void pane.refresh();
}

/** For a change that the agent's row does not show. */
export function refreshPane(): void {
  void pane?.refresh(true);
}

function showTab(chosen: HTMLElement): void {
  for (const tab of tabs) {
    tab.ariaSelected = String(tab === chosen);
    panelOf(tab).hidden = tab !== chosen;
  }
  panelOf(chosen).focus();
  pane?.transcript.keepUp();
  refreshPane();
}

export function startPane(): void {
  for (const tab of tabs) {
    tab.onclick = () => showTab(tab);
    panelOf(tab).tabIndex = 0;
  }
  showTab(byId("tab-1"));
  byId("earlier").onclick = () => pane?.transcript.showEarlier(pane.closed.signal).catch(() => {});
  byId("transcript").onscrollend = () => pane?.refresh();
}
