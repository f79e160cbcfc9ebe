import { join } from "node:path";
import { entriesOf } from "../files.ts";
import { paced } from "../pace.ts";
import { ancestors, shown } from "../paths.ts";
import { accessUnder } from "../sandbox/wrapper.ts";
import { someOf } from "../text.ts";
import type { WritePlan } from "./contract.ts";
import type { Change } from "./inventory.ts";
import type { Repaired } from "./put-back.ts";
import type { Scope } from "./scope.ts";

const MOST_STRAYS = 2000;

export interface Damage {
  undo: Change[];
  /** Files to report and leave. */
  strays: string[];
  /** The new folders that hold strays. */
  folders: string[];
}

function addStraysIn(top: string, scope: Scope, damage: Damage): void {
  const folders = [top];
  for (const folder of folders) {
    if (damage.strays.length + damage.folders.push(folder) > MOST_STRAYS) return;
    for (const entry of entriesOf(folder)) {
      const path = join(folder, entry.name);
      if (scope.objection(path, entry.isDirectory())) (entry.isDirectory() ? folders : damage.strays).push(path);
    }
  }
}

/**
 * Sorts what changed while a command ran under `plan`. Without a plan any edit of the user's would look like the
 * command's, so only the `reserved` paths are put back.
 */
export async function assess(changes: Change[], scope: Scope, reserved: string[], plan?: WritePlan): Promise<Damage> {
  const access = plan && accessUnder(plan);
  const damage: Damage = { undo: [], strays: [], folders: [] };
  await scope.refresh();
  await paced(changes, (change) => {
    const { path, before, after } = change;
    // What the command could not reach was changed by someone else.
    if ((!before && !after) || (access && access(path) !== "writable")) return;
    if (reserved.includes(path)) {
      // Sandboxes leave empty placeholders under these names.
      const isEmpty = after?.isFolder ? entriesOf(path).length === 0 : after?.size === 0;
      if (before ? !before.isFolder : !isEmpty) damage.undo.push(change);
      return;
    }
    if (!scope.match || !scope.objection(path, (before ?? after)?.isFolder)) return;
    if (before && plan) damage.undo.push(change);
    else if (after?.isFolder) addStraysIn(path, scope, damage);
    else if (!before?.isFolder) damage.strays.push(path);
  });
  // A folder that held only the agent's own files was its to remove.
  const needed = new Set(damage.undo.flatMap(({ path, before }) => (before?.isFolder ? [] : ancestors(path))));
  return { ...damage, undo: damage.undo.filter(({ path, before }) => !before?.isFolder || needed.has(path)) };
}

export function describeDamage(
  { restored, failed, kept }: Repaired,
  strays: string[],
  cwd: string,
): string | undefined {
  const naming = (what: string, paths: string[]): string | false =>
    paths.length > 0 && `${what}: ${someOf(paths.map((path) => shown(path, cwd)).sort())}.`;
  const sentences = [
    naming("Changed outside your scope while the command ran, and put back", restored),
    kept && `What was replaced is kept in ${kept}.`,
    naming("Changed outside your scope, and could not be put back", failed),
    naming("Written outside your scope while the command ran; undo what was your doing", strays),
  ];
  return sentences.filter(Boolean).join(" ") || undefined;
}
