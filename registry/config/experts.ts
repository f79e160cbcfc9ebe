import { join } from "node:path";
import { namesIn } from "../files.ts";
import { packageRoot } from "../processes/bun.ts";
import { Refusal } from "../refusal.ts";
import type { Config } from "../schemas/config.ts";
import type { Env, Home } from "../schemas/home.ts";
import { type SpawnInput, spawnInput } from "../schemas/inputs.ts";
import { parse } from "../schemas/parse.ts";
import { reviewSchema } from "../schemas/review.ts";
import { EXPERTS, findFile, readSettings, resolvePath, userHome } from "./settings-files.ts";
import { requireTrust, riskyIn, type SettingsFile } from "./trust.ts";

const expertOptions = spawnInput.omit({ agent_id: true, expert: true });

interface Context {
  root: string;
  env: Env;
  home: Home;
  config: Config;
}

interface Expert extends SettingsFile {
  prompt: string;
  /** Of its answer, if its front matter has `result: review`. */
  schema?: object;
  /** The options of `spawn` in its front matter. */
  options: Partial<SpawnInput>;
}

/** The project's file, else the user's, else the bundled one. */
export function findExpert(name: string, root: string, env: Env): string {
  const folders = [join(root, EXPERTS), join(userHome(env), EXPERTS), join(packageRoot, "skill", "experts")];
  let file: string | undefined;
  for (const folder of folders) file ??= findFile(folder, `${name}.md`);
  if (file) return file;
  const known = new Set(folders.flatMap(namesIn).flatMap((entry) => /^(.+)\.md$/.exec(entry.toLowerCase())?.[1] ?? []));
  throw new Refusal(
    "not_found",
    `expert: there is no ${name}. Use one of ${[...known].join(", ")}, or write ${folders[0]}/${name}.md.`,
    name,
  );
}

/** Reads one, trusted or not. */
export function readExpert(file: string, config: Config): Expert {
  // Not awaited, since `spawn` must hold its name before the next call comes.
  const { parseDocument }: typeof import("./front-matter.ts") = require("./front-matter.ts");
  const text = readSettings(file);
  const { settings, body } = parseDocument(text, file);
  const { name: _name, description: _description, result, ...rest } = settings;
  if (!body)
    throw new Refusal("bad_settings", `${file} holds no prompt. Write the expert's role below its front matter.`, file);
  if (result !== undefined && result !== "review")
    throw new Refusal(
      "bad_settings",
      `${file}: result can only be review. For another shape, use result_schema.`,
      file,
    );
  const options = parse(expertOptions, rest, file, "bad_settings");
  // Whoever names an expert counts on its being read-only.
  const risky = riskyIn(options, { ...config, sandbox: "read-only" });
  return { file, text, risky, options, prompt: body, schema: result ? reviewSchema() : undefined };
}

export async function loadExpert(name: string, { root, env, home, config }: Context): Promise<Expert> {
  const expert = readExpert(findExpert(name, root, env), config);
  // The user may keep their home's settings in git.
  if (!expert.file.startsWith(join(userHome(env), EXPERTS, "/"))) await requireTrust(expert, home, env);
  return expert;
}

/**
 * A call's arguments over those of its expert's options that `applies` picks. Rules add up, as in the config. Whether
 * the expert is trusted is asked by `loadExpert`, without which no agent is made.
 */
export function withExpert(
  input: SpawnInput,
  { root, env, config }: Omit<Context, "home">,
  applies: (option: string) => boolean = () => true,
): SpawnInput {
  const name = input.expert ?? config.expert;
  if (!name) return input;
  const written = Object.entries(readExpert(findExpert(name, root, env), config).options);
  const options: Partial<SpawnInput> = Object.fromEntries(written.filter(([option]) => applies(option)));
  options.cwd &&= resolvePath(options.cwd, root, env);
  const { backend, model, effort, ...rest } = options;
  // The expert's backend, model and effort belong together.
  const picksAnother = input.model || (input.backend && input.backend !== backend);
  const given = Object.fromEntries(Object.entries(input).filter(([, value]) => value !== undefined));
  return {
    ...(picksAnother ? rest : options),
    ...(given as SpawnInput),
    denylist: [...(options.denylist ?? []), ...(input.denylist ?? [])],
    exclusive: [...(options.exclusive ?? []), ...(input.exclusive ?? [])],
  };
}
