import { look } from "../files.ts";
import { isWithin } from "../paths.ts";
import type { AgentRecord, Place } from "../store/records.ts";
import type { Store } from "../store/store.ts";

/** An inode's number is used again, but not with the same time of birth. Some disks do not keep that. */
function identityOf(folder: string): string | undefined {
  const stats = look(folder);
  return stats?.birthtimeMs ? `${stats.ino} ${stats.birthtimeMs}` : undefined;
}

/** Gives a record the paths that it has now that its project has moved. */
export function moveRecord(record: AgentRecord, from: string, to: string): AgentRecord {
  const moved = (path: string): string => (isWithin(path, from) ? to + path.slice(from.length) : path);
  const movePlace = (place: Place): void => {
    place.cwd = moved(place.cwd);
    place.project.root = moved(place.project.root);
  };
  const { spec } = record;
  for (const { place } of [spec, ...spec.after]) movePlace(place);
  spec.rules = { ...spec.rules, writable: spec.rules.writable.map(moved) };
  return Object.assign(record, { project: moved(record.project) });
}

/** If the project at `root` was last seen under another name, renames it in the store and gives that name. */
export function followRename(store: Store, root: string): string | undefined {
  const identity = identityOf(root);
  const known = identity && store.projects.rootOf(identity);
  // A bind mount shows one folder under two names.
  if (!identity || known === root || (known && identityOf(known) === identity)) return undefined;
  const rename = (from: string): void =>
    store.projects.rename(from, root, (json) => JSON.stringify(moveRecord(JSON.parse(json), from, root)));
  if (!known) store.ifRoom(() => store.projects.put(root, identity));
  else {
    store.atomically(() => {
      rename(known);
      store.projects.put(root, identity);
    });
  }
  return known;
}
