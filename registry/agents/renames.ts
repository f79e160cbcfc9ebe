import { inBackground } from "../background.ts";
import { rollBackRewrites } from "../changes/rewrite.ts";
import { lstat } from "../files.ts";
import { toPath } from "../git/byte-paths.ts";
import { isWithin } from "../paths.ts";
import type { AgentRecord } from "../store/records.ts";
import type { RewritePlan } from "../store/rewrites.ts";
import type { Store } from "../store/store.ts";

/** An inode's number is used again, but not with the same time of birth. Some disks do not keep that. */
function identityOf(folder: string): string | undefined {
  const stats = lstat(folder);
  return stats?.birthtimeMs ? `${stats.ino} ${stats.birthtimeMs}` : undefined;
}

const mover =
  (from: string, to: string) =>
  (path: string): string =>
    isWithin(path, from) ? to + path.slice(from.length) : path;

function movePlan({ id, staging, steps }: RewritePlan, from: string, to: string): RewritePlan {
  const moved = mover(toPath(from), toPath(to));
  return {
    id,
    staging: staging.map(mover(from, to)),
    steps: steps.map((step) => ({
      ...step,
      path: moved(step.path),
      ...("parked" in step && { parked: moved(step.parked) }),
    })),
  };
}

/** The record with the paths that it has now that its project has moved. */
export function moveRecord(record: AgentRecord, from: string, to: string): AgentRecord {
  const moved = mover(from, to);
  const { spec } = record;
  const { cwd, project } = spec.place;
  const place = { ...spec.place, cwd: moved(cwd), project: { ...project, root: moved(project.root) } };
  const rules = { ...spec.rules, writable: spec.rules.writable.map(moved) };
  return { ...record, project: moved(record.project), spec: { ...spec, place, rules } };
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
      for (const plan of store.rewrites.all()) store.rewrites.save(movePlan(plan, known, root));
      store.projects.put(root, identity);
    });
    inBackground(rollBackRewrites(store, root));
  }
  return known;
}
