import { BUILT_IN, findProgram, fullPath, namedProgram } from "../registry/config/programs.ts";
import { configFile, readSettings, userHome } from "../registry/config/settings-files.ts";
import { findProject } from "../registry/git/project.ts";
import type { Config } from "../registry/schemas/config.ts";
import type { Env } from "../registry/schemas/home.ts";

/** The config's own loader needs gray-matter and zod, which take longer to load than the whole hook may. */
function settingsIn(folder: string): Config {
  const file = configFile(folder);
  const yaml = file && /^---(?:ya?ml)?[ \t]*((?:\n.*?)??)\n---/is.exec(readSettings(file))?.[1];
  const entries = Object.entries(Bun.YAML.parse(yaml ?? "") ?? {}).filter(([, value]) => value !== null);
  return Object.fromEntries(entries.map(([key, value]) => [key.toLowerCase(), value]));
}

/** Whether the user wants the ban, and deleg8 has a backend to do the work instead. */
export function takesBareTasks(folder: string): boolean {
  const env = { ...process.env, PATH: fullPath(process.env as Env) } as Env;
  const { root } = findProject(folder);
  const config = { ...settingsIn(userHome(env)), ...settingsIn(root) };
  if ((config.block_bare_task ?? true) !== true) return false;
  const programs = [
    ...BUILT_IN.map((name) => namedProgram(name, config, env) ?? name),
    ...Object.values(config.acp_agents ?? {}).flatMap((command) => command.slice(0, 1)),
  ];
  return programs.some((program) => findProgram(program, root, env));
}
