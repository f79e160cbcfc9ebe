import { isTracked } from "../git/tracked.ts";
import { Refusal } from "../refusal.ts";
import { type Config, config } from "../schemas/config.ts";
import type { Env } from "../schemas/home.ts";
import { parse } from "../schemas/parse.ts";
import { configFile, readSettings, userHome } from "./settings-files.ts";
import { keysNeedingTrust } from "./trust.ts";

interface Parsed {
  text: string;
  settings: Config;
  /** This text was seen in a file that git does not track, so the user wrote it. */
  trusted?: boolean;
}

/** Files are read at each call, and parsed again only when their text has changed. */
const parsedFiles = new Map<string, Parsed>();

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

/** The project's config over the user's. Rules add up, so that a project cannot drop one of the user's. */
export async function loadConfig(projectRoot: string, env: Env): Promise<Config> {
  const [userFile, projectFile] = [configFile(userHome(env)), configFile(projectRoot)];
  const user = (await read(userFile)).settings;
  if (!projectFile || projectFile === userFile) return user;

  const project = await read(projectFile);
  const risky = project.trusted ? [] : keysNeedingTrust(project.settings, user);
  if (risky.length) {
    if (await isTracked(projectFile, env)) {
      throw new Refusal(
        "untrusted",
        `${projectFile} is tracked by git, so it came with the repository and may not name programs or loosen a limit, ` +
          `as ${risky.join(", ")} would. Move that to ~/.claude/deleg8.local.md, or untrack the file (git rm --cached).`,
        projectFile,
      );
    }
    project.trusted = true;
  }
  return {
    ...user,
    ...project.settings,
    denylist: [...(user.denylist ?? []), ...(project.settings.denylist ?? [])],
    hidden: [...(user.hidden ?? []), ...(project.settings.hidden ?? [])],
    exclusive: [...(user.exclusive ?? []), ...(project.settings.exclusive ?? [])],
  };
}
