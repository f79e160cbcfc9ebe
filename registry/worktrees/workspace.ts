import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { type Path, sortedNames, toPath } from "../git/paths.ts";
import type { Project } from "../git/project.ts";
import { serially } from "../pace.ts";
import { Refusal } from "../refusal.ts";
import type { Env, Home } from "../schemas/home.ts";
import type { Workspace } from "./contract.ts";
import { leave } from "./ledger.ts";
import { creditedPatch, patchOf } from "./patch.ts";
import { Tree } from "./tree.ts";
import { Turn } from "./turn-record.ts";
import { undo } from "./undo.ts";
import { Vault } from "./vault.ts";
import { Worktree } from "./worktree.ts";

interface WorkspaceOptions {
  /** Unique to this agent and never reused; safe in a file name and in a ref. */
  key: string;
  /** The agent's name. */
  agent: string;
  project: Project;
  /** The real path of a folder in the project. */
  cwd: string;
  worktree: boolean;
  home: Home;
  env: Env;
}

const worktrees = new WeakMap<Workspace, Worktree | undefined>();

/** Does no I/O, so a workspace can be opened again at any time. */
export function openWorkspace({ key, agent, project, cwd, worktree, home, env }: WorkspaceOptions): Workspace {
  const vault = new Vault(project, home, env);
  const folder = vault.agentFolder(key);
  const within = relative(project.root, cwd);
  const shared = new Tree(vault, project.root, project.git ? vault.projectGit : vault.gitOn(project.root));
  const own = worktree ? new Worktree(shared, key, toPath(within)) : undefined;
  const tree = own?.tree ?? shared;

  const requireGit = (feature: string): void => {
    if (project.git) return;
    throw new Refusal(
      `${feature} needs a git repository, and ${project.root} is not in one. Run \`git init\` there first.`,
    );
  };

  const workspace: Workspace = {
    root: tree.root,
    cwd: join(tree.root, within),
    async create(): Promise<void> {
      if (!own) return;
      requireGit("A worktree");
      await own.create().catch(async (error) => {
        await own.dispose(agent);
        throw error;
      });
    },
    async prepare({ after, copy, setup }, signal): Promise<void> {
      await own?.prepare(
        after.map((other) => worktrees.get(other)),
        copy,
        setup,
        signal,
      );
    },
    beginTurn: (turn, mayWrite) => new Turn(tree, key, turn, mayWrite),
    recover: (turn, mayWrite) => new Turn(tree, key, turn, mayWrite).recover(),
    async diff(): Promise<string> {
      if (own) return patchOf(vault, await own.work());
      const edits = await Turn.editsSoFar(folder);
      if (edits.length === 0) return "";
      await vault.enter(key);
      return creditedPatch(tree, edits);
    },
    undo: () =>
      serially(folder, async () => {
        const undoTurn = (): Promise<Path[]> => undo(tree, key, toPath(within));
        return sortedNames(await (own ? own.takeBack(undoTurn) : undoTurn()));
      }),
    async merge(): Promise<string[]> {
      requireGit("Merging");
      if (!own)
        throw new Refusal(`${agent} has no worktree, so there is nothing to merge: its work is in your files already.`);
      return sortedNames(await own.merge());
    },
    dispose: () =>
      serially(folder, async () => {
        if (own) return own.dispose(agent);
        if (!existsSync(folder)) return undefined;
        await vault.enter(key).catch(() => {});
        await leave(vault, key);
        return undefined;
      }),
  };
  worktrees.set(workspace, own);
  return workspace;
}
