import { dirname } from "node:path";
import { look } from "../files.ts";
import type { WritePlan } from "./contract.ts";
import type { Folder } from "./layout.ts";

/** bubblewrap reads the whole mount table again for each mount, so the time grows with the square of this. */
const MOST_MOUNTS = 32;
/** With more holes than this, a folder's parts are weighed one by one. */
const MOST_HOLES = 12;
const MOST_WEIGHED = 500;
const DAY_MS = 86_400_000;

/** Something to make read-only, the folders in it that must stay writable, and how many files that protects. */
interface Shield {
  path: string;
  holes: string[];
  worth: number;
}

/** The shield for a closed folder and the closed ones below it. */
function shieldFor(top: Folder, spared: Set<string>): { shield: Shield; holes: Folder[] } {
  const holes: Folder[] = [];
  const closed = [top];
  for (const { folders } of closed) {
    for (const child of folders) (child.kind === "closed" && !spared.has(child.path) ? closed : holes).push(child);
  }
  const worth = closed.reduce((sum, { files }) => sum + files, 1);
  return { shield: { path: top.path, holes: holes.map(({ path }) => path), worth }, holes };
}

/** A repair cannot tell a command's write from the user's, so files that the user may be editing are worth most. */
function worthOfFile(path: string, atTop: boolean): number {
  const { mtimeMs = 0, size = 0 } = look(path) ?? {};
  return (atTop ? 50 : 1) + 10 / (1 + Math.max(0, Date.now() - mtimeMs) / DAY_MS) + size / 2 ** 20;
}

function shieldsIn(top: Folder, spared: Set<string>): Shield[] {
  const shields: Shield[] = [];
  const pending = [top];
  let weighed = 0;
  for (const folder of pending) {
    const closed = folder.kind === "closed" && !spared.has(folder.path) ? shieldFor(folder, spared) : undefined;
    const usable = closed && closed.holes.length <= MOST_HOLES ? closed : undefined;
    if (usable) shields.push(usable.shield);
    for (const child of usable?.holes ?? folder.folders) pending.push(child);
    for (const path of folder.foreign) {
      if (spared.has(path) || weighed++ > MOST_WEIGHED) continue;
      shields.push({ path, holes: [], worth: worthOfFile(path, folder === top) });
    }
  }
  return shields;
}

/** The mounts that protect the most of what an agent does not own. The `spared` paths get none. */
export function narrow(top: Folder, spared: Set<string>): Omit<WritePlan, "hidden"> {
  const plan: Omit<WritePlan, "hidden"> = { writable: [], readOnly: [] };
  const mounts = new Set<string>();
  const value = ({ worth, holes }: Shield): number => worth / (1 + holes.length);
  for (const { path, holes } of shieldsIn(top, spared).sort((a, b) => value(b) - value(a))) {
    const needed = [path, ...holes];
    // The folders above a mount become mounts too, so that they cannot be renamed.
    for (let above = dirname(path); above.length > top.path.length; above = dirname(above)) needed.push(above);
    if (mounts.size + needed.filter((mount) => !mounts.has(mount)).length > MOST_MOUNTS) continue;
    for (const mount of needed) mounts.add(mount);
    plan.readOnly.push(path);
    plan.writable.push(...holes);
  }
  return plan;
}

/** The folders in which a plan lets a command change what it should not. Without a plan that is all but the free. */
export function exposedFolders(top: Folder, plan: WritePlan | undefined): string[] {
  const [writable, readOnly] = [new Set(plan?.writable), new Set(plan?.readOnly)];
  const exposed: string[] = [];
  const visit = ({ path, kind, folders }: Folder, inherited: boolean): void => {
    const open = !readOnly.has(path) && (inherited || writable.has(path));
    if (open && kind !== "free") exposed.push(path);
    for (const child of folders) visit(child, open);
  };
  visit(top, true);
  return exposed;
}
