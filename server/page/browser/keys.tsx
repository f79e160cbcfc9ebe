import type { VNode } from "preact";
import { choose, chosen, rowIds } from "./fleet-state.ts";

const ANYWHERE: Record<string, number> = { j: 1, k: -1 };
/** In the agent's pane these keys scroll. */
const IN_LIST: Record<string, number> = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, Home: -1e9, End: 1e9 };

const HELP = {
  "j k ↓ ↑": "Next and previous agent",
  Enter: "Open or close a batch",
  "/": "Filter",
  "1 2 3": "Transcript, evidence, diff",
  m: "Write a message; Enter sends it",
  "r y": "Retry, write a message that syncs",
  v: "Markdown or raw text",
  "s x": "Stop, remove",
  "g b": "Merge, merge to a branch",
  "u U": "Undo, redo",
  "e w": "Earlier transcript, earlier timeline",
  "l t": "Timeline on or off, light or dark",
  Esc: "Back to the agents",
};

function move(by: number): void {
  const ids = rowIds();
  choose(ids[Math.max(0, Math.min(ids.indexOf(chosen.value ?? "") + by, ids.length - 1))]);
  // The choice has been drawn by then.
  queueMicrotask(() => document.querySelector<HTMLElement>("#fleet [aria-current=true]")?.focus());
}

/** A control names its own key, in `data-key`. */
export function onKey(event: KeyboardEvent): void {
  const { key, ctrlKey, metaKey, altKey } = event;
  const target = event.target as HTMLElement;
  if (ctrlKey || metaKey || altKey || document.querySelector("dialog[open]")) return;
  const isBack = key === "Escape" || (key === "Enter" && target.id === "filter");
  if (!isBack && target.matches("textarea, select, input")) return;

  const step = isBack ? 0 : (ANYWHERE[key] ?? (target.closest("#pane") ? undefined : IN_LIST[key]));
  const control = document.querySelector<HTMLElement>(`[data-key="${CSS.escape(key)}"]`);
  if (step !== undefined) move(step);
  else if (!control?.checkVisibility()) return;
  else if (control.matches("textarea, input")) control.focus();
  else control.click();
  // Escape also closes the list of keys.
  if (key !== "Escape") event.preventDefault();
}

export function KeyHelp(): VNode {
  return (
    <dl id="keys" popover="auto">
      {Object.entries(HELP).flatMap(([keys, does]) => [<dt key={keys}>{keys}</dt>, <dd key={does}>{does}</dd>])}
    </dl>
  );
}
