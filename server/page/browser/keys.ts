import { byId } from "./dom.ts";

const ANYWHERE: Record<string, number> = { j: 1, k: -1 };
/** In the agent's pane these keys scroll. */
const IN_LIST: Record<string, number> = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, Home: -1e9, End: 1e9 };

/** A control names its own key, in `data-key`. `move` goes that many agents on, and focuses the list. */
export function startKeys(move: (by: number) => void): void {
  document.onkeydown = (event) => {
    const { key, ctrlKey, metaKey, altKey } = event;
    const target = event.target as HTMLElement;
    if (ctrlKey || metaKey || altKey || target.closest("dialog")) return;
    if (key === "Escape" || (key === "Enter" && target.id === "filter")) return move(0);
    if (target.matches("textarea, select, [type=search]")) return;

    const step = ANYWHERE[key] ?? (byId("pane").contains(target) ? undefined : IN_LIST[key]);
    const control = document.querySelector<HTMLElement>(`[data-key="${CSS.escape(key)}"]`);
    if (step) move(step);
    else if (!control?.checkVisibility()) return;
    else if (control.matches("textarea, [type=search]")) control.focus();
    else control.click();
    event.preventDefault();
  };
}
