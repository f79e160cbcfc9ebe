import { existsSync } from "node:fs";
import { type Home, storeFile } from "../../registry/schemas/home.ts";
import type { Store } from "../../registry/store/store.ts";
import { takeLock } from "../lock.ts";

/** Reads the store in place of a daemon. Gives an empty list if there is no store, and nothing if a daemon has it. */
export async function fromStore<Item>(
  home: Home,
  read: (store: Store) => Item[] | undefined,
): Promise<Item[] | undefined> {
  const file = storeFile(home);
  if (!existsSync(file)) return [];
  const { Store } = await import("../../registry/store/store.ts");
  using lock = takeLock(home);
  if (!lock) return undefined;
  const store = new Store(file);
  try {
    return read(store);
  } finally {
    store.close();
  }
}
