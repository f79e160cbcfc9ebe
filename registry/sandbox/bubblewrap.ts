import { entriesOf, lstat } from "../files.ts";
import { ancestors } from "../paths.ts";
import { accessIn, foldersToPin, plannedPaths, type WritePlan } from "./plan.ts";

/** Disks and their names, memory, consoles, and what `--dev` makes by itself. */
const NOT_PASSED =
  /^(block|char|disk|mapper|md|bsg|sg\d+|nvme\d+|ng\d.*|loop-control|k?mem|port|kmsg|cpu|tty\d*|vcs.*|console|pts|ptmx|null|zero|full|u?random)$/;

/** The ways to start bwrap, best first. With no process namespace, a later command can stop an earlier one's server. */
export function bubblewrapStarts(bwrap: string): string[][] {
  const base = [bwrap, "--ro-bind", "/", "/", "--bind", "/proc", "/proc"];
  if (process.getuid?.() !== 0) return [base];
  // Root keeps its powers over files, but not the power to undo mounts.
  const asRoot = [...base, "--cap-drop", "ALL"];
  const powers = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "NET_BIND_SERVICE"].flatMap((cap) => ["--cap-add", `CAP_${cap}`]);
  return [
    [...asRoot, ...powers],
    [...asRoot, "--unshare-user"],
  ];
}

/** Commands get devices such as `/dev/kvm`. Root could also write to the raw disks, unless the watcher refuses that. */
function devices(watched: boolean): string[] {
  if (watched || process.getuid?.() !== 0) return ["--dev-bind", "/dev", "/dev"];
  const passed = entriesOf("/dev").filter(
    (entry) => (entry.isCharacterDevice() || entry.isDirectory()) && !NOT_PASSED.test(entry.name),
  );
  return ["--dev", "/dev", ...passed.flatMap(({ name }) => ["--dev-bind-try", `/dev/${name}`, `/dev/${name}`])];
}

export function bubblewrapArguments(plan: WritePlan, watched: boolean): string[] {
  // The watcher refuses by itself to move a protected path's folder, or to write in a hidden one.
  const pinned = watched ? [] : foldersToPin(plan);
  const entries = plannedPaths({ ...plan, writable: [...plan.writable, ...pinned] });
  const mounts = [...entries].flatMap(([path, access]) => {
    const needless = access === accessIn(entries, ancestors(path)[0] ?? "") && path !== "/" && !pinned.includes(path);
    const stats = needless ? undefined : lstat(path);
    if (!stats || stats.isSymbolicLink()) return [];
    if (access === "absent") return plan.home?.folder ? ["--bind", plan.home.folder, path] : ["--tmpfs", path];
    if (access === "hidden") return stats.isDirectory() ? ["--tmpfs", path] : ["--ro-bind", "/dev/null", path];
    if (path === "/") return access === "writable" ? ["--dev-bind", "/", "/"] : [];
    return [access === "writable" ? "--bind-try" : "--ro-bind-try", path, path];
  });
  // Last, since a path that is let through inside a hidden folder needs its mount point made.
  const sealed = mounts.flatMap((option, at) =>
    mounts[at - 1] === "--tmpfs" && !watched ? ["--remount-ro", option] : [],
  );
  return [...devices(watched), ...mounts, ...sealed, "--"];
}
