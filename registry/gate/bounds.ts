import { isAbsolute, join } from "node:path";
import { EXPERTS, userHome } from "../config/settings-files.ts";
import { lstat } from "../files.ts";
import { gitFolders } from "../git/project.ts";
import { ancestors, isWithin, linksOnWay, realPath } from "../paths.ts";
import { packageRoot } from "../processes/bun.ts";
import type { WritePlan } from "../sandbox/plan.ts";
import type { Env, Home } from "../schemas/home.ts";
import type { Rules } from "../schemas/rules.ts";
import { GIT_SETTINGS, gitFolderOf } from "../worktrees/git-folder.ts";
import { folderAround } from "../worktrees/place.ts";
import { macTemporaryFolders, packageCaches } from "./caches.ts";

/** Where an agent works, and under which rules. */
export interface Workplace {
  cwd: string;
  /** The top of the tree that the agent works in, which may be its own worktree. */
  root: string;
  /** The user's checkout. */
  projectRoot: string;
  rules: Rules;
  home: Home;
  env: Env;
  /** For a trial or a reviewer, the key of the agent whose work it runs. It sees the packages that that agent saw. */
  author?: string;
}

/** Names under which git, jj, Claude Code or a backend would find code to run, or settings that lift the rules. */
export const RESERVED = new Set([
  ".git",
  ".jj",
  ".claude",
  ".mcp.json",
  ".omp",
  ".pi",
  ".codex",
  ".gemini",
  ".opencode",
  "opencode.json",
  "opencode.jsonc",
]);
const CONFIG = ".claude/deleg8.local.md";

/** The user's home by its real path, as all paths in a plan are. */
export function realHome(env: Env): string {
  return realPath(userHome(env));
}

/** Whether git there uses a repository of the agent's own: in a worktree, or in a copy made for another machine. */
export function hasOwnRepository({ root, projectRoot, rules }: Workplace): boolean {
  return root !== projectRoot || !!rules.ownRepository;
}

/** Paths that pass through from the hidden home, and paths of which only the links on the way must. */
export interface Passing {
  shown: string[];
  links: string[];
}

/** The places that stay as they are for the agent's life. Looking for caches takes too long to repeat. */
export function fixedBounds(workplace: Workplace): WritePlan & Passing {
  const { root, projectRoot, rules, home, env } = workplace;
  const user = realHome(env);
  const real = (paths: string[]): string[] => [...new Set(paths.map((path) => realPath(path)))];
  const temporary = real(
    ["/tmp", "/var/tmp", "/dev/shm", env.TMPDIR ?? "", ...macTemporaryFolders()].filter(
      (path) => isAbsolute(path) && lstat(path),
    ),
  );
  const writes = rules.sandbox !== "read-only";
  const caches = packageCaches(user, env, writes ? root : undefined);
  const granted = writes ? real([root, ...rules.writable]) : [];
  // These are named as read-only, since they may lie in a temporary folder, which is writable.
  const kept = real([root, projectRoot, ...(temporary.includes(user) || isWithin(user, root) ? [] : [user])]);
  const never = real([home.root, ...caches.readOnly, ...(rules.ownRepository ? [] : gitFolders(projectRoot))]);
  const ownGit = hasOwnRepository(workplace) ? gitFolderOf(root) : undefined;
  // Git LFS writes to its store even for `git status`.
  const lfs = (ownGit ? [ownGit] : gitFolders(projectRoot)).map((folder) => join(folder, "lfs")).filter(lstat);
  const settings = ownGit ? GIT_SETTINGS.map((name) => join(ownGit, name)) : [];
  const named = [rules.writable, rules.readable ?? [], rules.alsoReadable ?? []].flat();
  const mayOpen = (path: string): boolean => path === root || !never.some((folder) => isWithin(path, folder));
  return {
    writable: [
      ...[...temporary, ...real(writes ? caches.writable : []), ...granted].filter(mayOpen),
      ...lfs,
      ...(ownGit && writes ? [ownGit] : []),
    ],
    readOnly: [...kept.filter((path) => !granted.includes(path)), ...never, ...settings],
    prefixes: real(writes ? caches.prefixes : []),
    hidden: real([home.state, home.sockets]),
    shown: [
      ...real([folderAround(home, root), root, projectRoot, ...gitFolders(projectRoot), ...gitFolders(root)]),
      ...real([...caches.writable, ...rules.writable]).filter(mayOpen),
    ],
    links: [...named, ...caches.writable, home.sockets, home.backends, env.TMPDIR ?? "/"].flatMap(linksOnWay),
  };
}

/** A check in a worktree must not pass on the user's code, so it sees only the git folder of their checkout. */
export function withoutCheckout(plan: WritePlan, { root, projectRoot, env }: Workplace): WritePlan {
  const needed = [root, realHome(env), packageRoot, process.execPath];
  return needed.some((path) => isWithin(path, projectRoot)) ? plan : { ...plan, hidden: [...plan.hidden, projectRoot] };
}

/** The reserved paths that a backend or deleg8 would read, whether they exist or not, and where their links lead now. */
export function reservedPaths({ cwd, root, projectRoot, env }: Workplace): string[] {
  const user = realHome(env);
  const folders = [...[cwd, ...ancestors(cwd)].filter((folder) => isWithin(folder, root)), user];
  const paths = folders.flatMap((folder) => [...RESERVED].map((name) => join(folder, name)));
  const links = [
    ...paths.filter((path) => lstat(path)?.isSymbolicLink()),
    ...[root, projectRoot, user].flatMap((folder) => [join(folder, CONFIG), join(folder, EXPERTS)]).filter(lstat),
  ];
  return [...new Set([...paths, ...links.map((path) => realPath(path))])];
}
