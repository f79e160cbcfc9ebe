import { batch, effect } from "@preact/signals";
import { choose, chosenAgent, chosenBatch, filter, idOf, inPane, missing } from "./fleet-state.ts";

/** Keeps the address and the choice in step. Where the pane covers the list, it is a step in the history. */

const narrow = matchMedia("(width < 900px)");

function followLink(): void {
  const name = location.hash.slice(1);
  if (!name) return;
  batch(() => {
    filter.value = "";
    choose(idOf(name));
    missing.value = idOf(name) ? "" : name;
    inPane.value = history.state?.inPane ?? true;
  });
}

export function followLinks(): void {
  followLink();
  addEventListener("popstate", ({ state }) => {
    if (state && narrow.matches) inPane.value = state.inPane;
    else followLink();
  });
  effect(() => {
    const name = (chosenAgent.value ?? chosenBatch.value?.subject)?.address.agent_id ?? missing.value;
    const [isOpen, wasOpen] = [inPane.value && narrow.matches, Boolean(history.state?.inPane)];
    history.replaceState({ inPane: wasOpen && isOpen }, "", name ? `#${name}` : undefined);
    if (isOpen && !wasOpen) history.pushState({ inPane: true }, "");
    if (wasOpen && !isOpen) history.back();
  });
}
