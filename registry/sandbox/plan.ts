import { lstat } from "../files.ts";
import { ancestors } from "../paths.ts";

/** What may be written, as absolute real paths. Where paths nest, the deepest entry decides; all else is read-only. */
export interface WritePlan {
  writable: string[];
  readOnly: string[];
  /** These may not be read either. */
  hidden: string[];
  /** The user's home, of which only the paths above are there. bubblewrap mounts the agent's private `folder` on it. */
  home?: { path: string; folder?: string };
  /** Paths that start with one of these may be written too. bubblewrap cannot say that. */
  prefixes?: string[];
  /** For Seatbelt: only loopback may be reached, and only processes in the same sandbox may be signalled. */
  confines?: { network: boolean; signals: boolean };
  /** For Seatbelt: regexes of paths in one read-only folder. The last that matches says whether a path is writable. */
  patterns?: { folder: string; rules: { regex: string; writable: boolean }[] };
}

export type Access = "writable" | "readOnly" | "hidden" | "absent";

/** A plan's paths, outermost first. Where one path is listed twice, the stricter access holds. */
export function plannedPaths(plan: WritePlan): Map<string, Access> {
  const paths = { ...plan, absent: plan.home ? [plan.home.path] : [] };
  const all = (["writable", "readOnly", "absent", "hidden"] as const).flatMap((access) =>
    paths[access].map((path) => [path, access] as const),
  );
  return new Map(all.sort(([a], [b]) => a.length - b.length));
}

export function accessIn(entries: Map<string, Access>, path: string): Access {
  for (let end = path.length; end > 0; end = path.lastIndexOf("/", end - 1)) {
    const access = entries.get(path.slice(0, end));
    if (access) return access;
  }
  return (path && entries.get("/")) || "readOnly";
}

/** The writable folders above protected paths. Renaming one would carry the protected path away with it. */
export function foldersToPin(plan: WritePlan): string[] {
  const entries = plannedPaths(plan);
  const above = new Set([...plan.readOnly, ...plan.hidden].filter(lstat).flatMap(ancestors));
  return [...above].filter((folder) => accessIn(entries, folder) === "writable");
}

/** The folders of the home that are absent but for the paths below them, and that programs must be able to pass. */
export function foldersOnWay(plan: WritePlan): string[] {
  const entries = plannedPaths(plan);
  const above = new Set([...plan.writable, ...plan.readOnly].flatMap(ancestors));
  return [...above.add(plan.home?.path ?? "/")].filter((folder) => accessIn(entries, folder) === "absent");
}

/** The plan with these paths writable, though it listed them as read-only. What it protects or leaves out stays so. */
export function opening(plan: WritePlan, paths: string[]): WritePlan {
  const readOnly = plan.readOnly.filter((path) => !paths.includes(path));
  const entries = plannedPaths(plan);
  const present = paths.filter((path) => accessIn(entries, path) !== "absent");
  return { ...plan, writable: [...plan.writable, ...present], readOnly };
}
