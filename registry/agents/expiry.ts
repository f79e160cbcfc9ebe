import { rm } from "node:fs/promises";
import { keptIn } from "../changes/tree.ts";
import { defaults } from "../config/defaults.ts";
import type { Config } from "../schemas/config.ts";
import { asideFolder, type Home, privateFolder } from "../schemas/home.ts";
import type { Store } from "../store/store.ts";
import { removeFolder } from "../worktrees/folders.ts";
import { forgetAgent } from "../worktrees/workspace.ts";

const DAY_MS = 24 * 3_600_000;

/** How long a removed agent's work can still be undone. */
export function keepMs({ keep_days = defaults.keep_days }: Config): number {
  return Math.round(keep_days * DAY_MS);
}

/** Forgets the removed agents whose `keep_days` are over, and gives back the space of content that nothing needs. */
export async function expire(home: Home, store: Store): Promise<void> {
  const kept = keptIn(home, store);
  for (const { key } of store.removed.expired()) {
    await rm(asideFolder(home, key), { recursive: true, force: true });
    await removeFolder(privateFolder(home, key));
    store.atomically(() => {
      forgetAgent(store, key);
      store.removed.delete(key);
    });
    kept.untidy = true;
  }
  if (kept.untidy) await kept.sweep();
}
