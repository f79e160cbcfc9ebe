import { join } from "node:path";
import { packageRoot } from "../support/scratch.ts";

/** Starts a hook as Claude Code does. Its window is this process, which is also the host of a world's MCP clients. */
export function startHook({ env, project }, name, { input = "{}", env: more, cwd = project } = {}) {
  const child = Bun.spawn(["/bin/sh", join(packageRoot, "hooks", "run.sh"), name], {
    cwd,
    env: { ...env, CLAUDE_PROJECT_DIR: project, CLAUDE_CODE_SESSION_ATTENDED: "1", ...more },
    stdio: [new Blob([input]), "pipe", "pipe"],
  });
  const ends = [child.stdout.text(), child.stderr.text(), child.exited];
  return Promise.all(ends).then(([stdout, stderr, code]) => ({ stdout, stderr, code }));
}

export const SILENT = { stdout: "", stderr: "", code: 0 };
