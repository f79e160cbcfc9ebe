import { look } from "../files.ts";
import type { WritePlan } from "../gate/contract.ts";
import { ancestors, isWithin } from "../paths.ts";
import { Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { probeSandbox, SEATBELT } from "./probe.ts";

type Access = keyof WritePlan;

/** A plan's paths, outermost first. Where one path is listed twice, the stricter access holds. */
function layers(plan: WritePlan): Map<string, Access> {
  const all = (["writable", "readOnly", "hidden"] as const).flatMap((access) =>
    plan[access].map((path) => [path, access] as const),
  );
  return new Map(all.sort(([a], [b]) => a.length - b.length));
}

function accessIn(entries: Map<string, Access>, path: string): Access {
  return entries.get([path, ...ancestors(path)].find((folder) => entries.has(folder)) ?? "") ?? "readOnly";
}

/** Tells what a plan allows at a real path. */
export function accessUnder(plan: WritePlan): (path: string) => Access {
  const entries = layers(plan);
  return (path) => accessIn(entries, path);
}

/** The writable folders above protected paths. Renaming one would carry the protected path away with it. */
function pins(plan: WritePlan): string[] {
  const access = accessUnder(plan);
  const above = new Set([...plan.readOnly, ...plan.hidden].filter(look).flatMap(ancestors));
  return [...above].filter((folder) => access(folder) === "writable");
}

function bubblewrapArguments(plan: WritePlan): string[] {
  const pinned = pins(plan);
  const entries = layers({ ...plan, writable: [...plan.writable, ...pinned] });
  const mounts = [...entries].flatMap(([path, access]) => {
    const needless = access === accessIn(entries, ancestors(path)[0] ?? "") && path !== "/" && !pinned.includes(path);
    if (needless || !look(path)) return [];
    if (access === "hidden") return ["--tmpfs", path];
    if (path === "/") return access === "writable" ? ["--dev-bind", "/", "/"] : [];
    return [access === "writable" ? "--bind-try" : "--ro-bind-try", path, path];
  });
  // Last, since a path that is let through inside a hidden folder needs its mount point made.
  const sealed = mounts.flatMap((option, at) => (mounts[at - 1] === "--tmpfs" ? ["--remount-ro", option] : []));
  return [...mounts, ...sealed, "--"];
}

/** In a profile the last rule that matches decides. Paths go in as parameters, so none can be read as a rule. */
export function seatbeltArguments(plan: WritePlan): string[] {
  const parameters: string[] = [];
  const parameter = (path: string): string => {
    parameters.push(`P${parameters.length}=${path}`);
    return `(param "P${parameters.length - 1}")`;
  };
  const rules = [...layers(plan)].map(([path, access]) => {
    const where = `(subpath ${parameter(path)})`;
    const sight = (verb: string): string =>
      `(${verb} file-read* ${where})(${verb} network-outbound (remote unix-socket ${where}))`;
    const writing = `(${access === "writable" ? "allow" : "deny"} file-write* ${where})`;
    if (access === "hidden") return writing + sight("deny");
    return plan.hidden.some((folder) => isWithin(path, folder)) ? writing + sight("allow") : writing;
  });
  const pinned = pins(plan).map((folder) => `(deny file-write-unlink (literal ${parameter(folder)}))`);
  const start = '(version 1)(allow default)(deny file-write*)(allow file-write* (subpath "/dev"))';
  return ["-p", [start, ...rules, ...pinned].join("\n"), ...parameters.map((value) => `-D${value}`), "--"];
}

/** Put before a program's argv, this runs it and all that it starts under the plan. */
export async function sandboxWrapper(plan: WritePlan, env: Env): Promise<string[]> {
  const probe = await probeSandbox(env);
  if ("problem" in probe) throw new Refusal(probe.problem);
  return [...probe.argv, ...(probe.argv[0] === SEATBELT ? seatbeltArguments(plan) : bubblewrapArguments(plan))];
}
