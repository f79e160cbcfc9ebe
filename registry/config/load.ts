import { Refusal } from "../refusal.ts";
import { type Config, config } from "../schemas/config.ts";
import type { Env, Home } from "../schemas/home.ts";
import { parse } from "../schemas/parse.ts";
import { findExpert, readExpert } from "./experts.ts";
import { configFile, readSettings, userHome } from "./settings-files.ts";
import { requireTrust, riskyIn, type SettingsFile } from "./trust.ts";

interface Parsed {
  text: string;
  settings: Config;
}

/** Files are read at each call, and parsed again only when their text has changed. */
const parsedFiles = new Map<string, Parsed>();
/** By file, a text that was seen there while git did not track it, so that git need not be asked at each call. */
const usersOwn = new Map<string, string>();

async function read(file: string | undefined): Promise<Parsed> {
  if (!file) return { text: "", settings: {} };
  const text = readSettings(file);
  const known = parsedFiles.get(file);
  if (known?.text === text) return known;

  const { parseDocument } = await import("./front-matter.ts");
  const { settings: written, body } = parseDocument(text, file);
  // Settings that missed the front matter would pass for a preamble, and a rule among them would not hold.
  const stray = /(?:^|\n---[ \t]*\n)(\w+):/.exec(body)?.[1]?.toLowerCase();
  if (stray && Object.hasOwn(config.shape, stray)) {
    throw new Refusal(
      "bad_settings",
      `${file}: ${stray} is outside the front matter. Start the file with the settings, between two --- lines.`,
      file,
    );
  }
  const preamble = [written.preamble, body].filter(Boolean).join("\n\n");
  const settings = parse(config, preamble ? { ...written, preamble } : written, file, "bad_settings");
  // `model` and `backend`, as spawn options, mean the same as the `default_` keys.
  if (settings.model) settings.default_model ??= settings.model;
  if (settings.backend) settings.default_backend ??= settings.backend;
  const parsed = { text, settings };
  parsedFiles.set(file, parsed);
  return parsed;
}

/** An expert that the config names brings its options to every agent, and the user may have meant it for a few. */
async function riskyInConfig(
  { expert, ...rest }: Config,
  user: Config,
  root: string,
  env: Env,
): Promise<SettingsFile["risky"]> {
  const risky = riskyIn(rest, user);
  // `spawn` refuses an expert that is missing or broken.
  const named =
    expert && (await Promise.try(() => readExpert(findExpert(expert, root, env), user)).catch(() => undefined));
  return named && Object.keys(named.risky).length > 0 ? { ...risky, expert: { name: expert, ...named.risky } } : risky;
}

/** The project's config over the user's, trusted or not. Rules add up, so that a project cannot drop one of the user's. */
export async function readConfig(root: string, env: Env): Promise<{ config: Config; project?: SettingsFile }> {
  const [userFile, file] = [configFile(userHome(env)), configFile(root)];
  const user = (await read(userFile)).settings;
  if (!file || file === userFile) return { config: user };

  const { text, settings } = await read(file);
  const config = {
    ...user,
    ...settings,
    denylist: [...(user.denylist ?? []), ...(settings.denylist ?? [])],
    hidden: [...(user.hidden ?? []), ...(settings.hidden ?? [])],
    exclusive: [...(user.exclusive ?? []), ...(settings.exclusive ?? [])],
  };
  return { config, project: { file, text, risky: await riskyInConfig(settings, user, root, env) } };
}

export async function loadConfig(root: string, env: Env, home: Home): Promise<Config> {
  const { config, project } = await readConfig(root, env);
  if (!project || usersOwn.get(project.file) === project.text) return config;
  if ((await requireTrust(project, home, env)) === "untracked") usersOwn.set(project.file, project.text);
  return config;
}
