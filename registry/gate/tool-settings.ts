import { join } from "node:path";
import { lstat, readText } from "../files.ts";
import { gitFolders } from "../git/project.ts";
import type { Env } from "../schemas/home.ts";
import { hasOwnRepository, type Workplace } from "./bounds.ts";

// What single tools must be told to work under an agent's rules. `temp` is a folder that is the agent's alone.

const STAND_INS = join(import.meta.dir, "..", "sandbox", "stand-ins");

const isInstalled = (program: string, env: Env): boolean => Bun.which(program, { PATH: env.PATH }) !== null;

/**
 * A build daemon works with the rights of whoever started it, so an agent must share none: the user's would write past
 * the rules, and the agent's would fail the user's build. Each tool gets a daemon of the agent's own, or none.
 */
export function ownDaemons({ root, projectRoot, env }: Workplace, temp: string, gradleOptions = ""): Env {
  // Bazel has one server for each tree. Of its ways to move that, only the one for tests is a variable.
  const sharesBazel = root === projectRoot && ["MODULE.bazel", "WORKSPACE"].some((name) => lstat(join(root, name)));
  return {
    GRADLE_OPTS: `${gradleOptions || env.GRADLE_OPTS || ""} "-Dorg.gradle.daemon.registry.base=${temp}/gradle"`.trim(),
    ...(sharesBazel && { TEST_TMPDIR: join(temp, "bazel") }),
    SCCACHE_SERVER_UDS: `${temp}.sock`,
    NX_DAEMON: "false",
    SBT_NATIVE_CLIENT: "false",
    MSBUILDDISABLENODEREUSE: "1",
    UseSharedCompilation: "false",
  };
}

/**
 * Scripts that stand before a program on the PATH, and their variables. Each costs a little, so only a project that
 * needs one gets it. `launcher` goes before a command's own argv.
 */
export function standIns(workplace: Workplace, temp: string): { launcher: string[]; variables: Env } {
  const { root, cwd, projectRoot, env } = workplace;
  const repository = gitFolders(projectRoot).at(-1) ?? "";
  const isPartial = !hasOwnRepository(workplace) && /^\s*promisor *= *true/m.test(readText(join(repository, "config")));
  const installsHooks = [root, cwd].some((folder) => /husky|hook/i.test(readText(join(folder, "package.json"))));
  const sbtSettings = [root, cwd].map((folder) => readText(join(folder, "project", "build.properties")));
  const needed = {
    git: isPartial || installsHooks || lstat(join(root, ".gitmodules")),
    jj: lstat(join(root, ".jj")),
    sbt: sbtSettings.some((text) => /^\s*sbt\.version\s*=\s*[2-9]/m.test(text)),
    watchman: true,
  };
  const folders = Object.entries(needed).flatMap(([program, isNeeded]) =>
    isNeeded && isInstalled(program, env) ? join(STAND_INS, program) : [],
  );
  if (folders.length === 0) return { launcher: [], variables: {} };
  return {
    launcher: ["/bin/sh", "-c", 'PATH="$0:$PATH"; exec "$@"', folders.join(":")],
    variables: {
      DELEG8_TREE: root,
      DELEG8_TEMP: temp,
      DELEG8_OBJECTS: isPartial ? join(repository, "objects") : "",
      // These two write hooks without asking git where.
      HUSKY_SKIP_INSTALL: "1",
      SKIP_INSTALL_SIMPLE_GIT_HOOKS: "1",
    },
  };
}
