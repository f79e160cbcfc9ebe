import { existsSync } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { resolvePath } from "../config/settings-files.ts";
import { entriesOf, lstat, readText } from "../files.ts";
import { gitFolders } from "../git/project.ts";
import { Memo } from "../memo.ts";
import { ancestors, isWithin, realPath } from "../paths.ts";
import { packageRoot } from "../processes/bun.ts";
import { usersSettings } from "../sandbox/registries.ts";
import { realHome, type Workplace } from "./bounds.ts";
import { placesAt } from "./credentials.ts";

// Finds the user's toolchains, which an agent may read though the rest of the home is hidden.

/** What no folder on the PATH leads to. Each starts at the home folder or at a variable. */
// biome-ignore format: a table
const PLACES = [
  // Version managers
  "~/.rustup", "$RUSTUP_HOME", "~/.nvm", "$NVM_DIR", "~/.pyenv", "$PYENV_ROOT", "~/.rbenv", "~/.rvm", "~/.rubies",
  "~/.asdf", "$ASDF_DATA_DIR", "~/.asdfrc", "~/.sdkman", "~/.jdks", "$VOLTA_HOME", "$FNM_DIR", "~/sdk", "~/.ghcup",
  "$XDG_DATA_HOME/mise", "$XDG_CONFIG_HOME/mise", "$XDG_STATE_HOME/mise", "$MISE_DATA_DIR", "$XDG_DATA_HOME/direnv",
  "$XDG_CONFIG_HOME/direnv", "~/.direnvrc",
  "$XDG_DATA_HOME/uv/python", "$UV_PYTHON_INSTALL_DIR", "$CONDA_PREFIX", "$MAMBA_ROOT_PREFIX", "~/.conda", "~/.condarc", "~/.mambarc",
  // Runtimes and libraries
  "$JAVA_HOME", "$GOROOT", "$DOTNET_ROOT", "$ANDROID_HOME", "$ANDROID_SDK_ROOT", "$FLUTTER_ROOT", "$VIRTUAL_ENV",
  "$GEM_HOME", "$GEM_PATH", "$PYTHONPATH", "$NODE_PATH", "$PERL5LIB", "$LD_LIBRARY_PATH", "$PKG_CONFIG_PATH", "$BASH_ENV",
  "$PLAYWRIGHT_BROWSERS_PATH", "~/.local/lib", "~/.local/include", "~/.gem", "$XDG_DATA_HOME/gem", "~/.bundle",
  "~/.m2/toolchains.xml", "~/.virtualenvs", "$XDG_DATA_HOME/virtualenvs", "$XDG_CONFIG_HOME/pypoetry",
  ...["Developer", "Java", "Python", "Android", "Fonts", "Preferences/.GlobalPreferences.plist"].map((name) => `~/Library/${name}`),
  // Certificates
  "$SSL_CERT_FILE", "$SSL_CERT_DIR", "$NODE_EXTRA_CA_CERTS", "$REQUESTS_CA_BUNDLE", "$CURL_CA_BUNDLE", "$GIT_SSL_CAINFO",
  // The user's instructions for the backends, and the programs that Codex puts on the PATH
  "~/.claude/CLAUDE.md", "$CLAUDE_CONFIG_DIR/CLAUDE.md", "~/.codex/AGENTS.md", "$CODEX_HOME/AGENTS.md",
  "~/.codex/tmp/arg0", "$CODEX_HOME/tmp/arg0",
];
/** Backends tell their models to read and run what is in these. */
// biome-ignore format: a table
const SKILLS = [
  "~/.agents", "~/.claude", "$CLAUDE_CONFIG_DIR", "~/.codex", "$CODEX_HOME", "~/.gemini", "~/.omp/agent", "$XDG_CONFIG_HOME/opencode",
].map((folder) => `${folder}/skills`);
// biome-ignore format: a table
const SETTINGS = [
  "~/.gitconfig", "$GIT_CONFIG_GLOBAL", ...["config", "ignore", "attributes"].map((name) => `$XDG_CONFIG_HOME/git/${name}`),
  "$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig", "$XDG_CONFIG_HOME/pnpm", "~/Library/Preferences/pnpm",
];
/** A line in the settings of git or of a package manager that names another file which they read. */
const NAMES_A_FILE =
  /^[^\S\n]*(path|excludesfile|attributesfile|hookspath|template(?:dir)?|(?:ssl)?cainfo|cafile|cert)\s*=\s*"?([^"\r\n]+)/gim;
/** Version managers look for these in each folder above the project. */
const VERSION_FILES = [".tool-versions", ".nvmrc", ".node-version", ".python-version", ".ruby-version", "mise.toml"];
/** A package may load any other in the outermost `node_modules` around it. */
const PACKAGES = /^.*?\/node_modules(?=\/)/;
/** Folders of the home in which unrelated programs keep their files. */
const SHARED = ["", ".local", ".local/share", ".local/state", ".config", "Library", "Library/Application Support"];

/** Whether opening this folder would open the home, or a part of it that many programs share. */
export function isTooWide(folder: string, home: string): boolean {
  return SHARED.some((name) => isWithin(join(home, name), folder));
}

/**
 * The installation that a real program, or folder of programs, belongs to. Outside the home's dot-folders, what lies
 * around it may as well be the user's downloads or projects, so only a folder with libraries counts there.
 */
function installationOf(path: string, home: string): string {
  const packages = PACKAGES.exec(path)?.[0];
  const programs = lstat(path)?.isDirectory() ? path : dirname(path);
  const isInstallation = (folder: string): boolean =>
    !isTooWide(folder, home) &&
    (/^\/(\.|Library\/)/.test(folder.slice(home.length)) ||
      ["lib", "libexec", "packages"].some((name) => lstat(join(folder, name))));
  const around = /^(s?bin|condabin|shims)$/.test(basename(programs)) ? [dirname(programs), programs] : [programs];
  return packages ?? around.find(isInstallation) ?? path;
}

/** These programs or folders of programs, their installations, and the same for where links among them lead. */
export function programsAt(paths: string[], home: string): string[] {
  const found: string[] = [];
  const [pending, listed] = [new Set(paths), new Set<string>()];
  for (const path of pending) {
    if (!existsSync(path)) continue;
    const real = realPath(path);
    if (isWithin(real, home)) found.push(installationOf(real, home));
    if (isWithin(real, home) || isWithin(path, home)) found.push(path);
    // A program in a Python environment runs on the interpreter that a link beside it leads to.
    if (isWithin(real, home) && basename(dirname(real)) === "bin") pending.add(dirname(real));
    if (!listed.has(real))
      for (const entry of entriesOf(real)) if (entry.isSymbolicLink()) pending.add(join(real, entry.name));
    listed.add(real);
  }
  return found;
}

/** The user's settings for git and package managers, with the files that they name. */
export function settingsFiles({ projectRoot, env }: Workplace): string[] {
  const git = gitFolders(projectRoot).at(-1) ?? "";
  const files = new Set([...placesAt(SETTINGS, env), ...usersSettings(env)]);
  const others: string[] = [];
  for (const file of files) {
    for (const [, key = "", named = ""] of readText(file).matchAll(NAMES_A_FILE)) {
      const path = resolvePath(named.trim(), dirname(file), env);
      // Only what git includes holds more settings.
      if (key.toLowerCase() === "path") files.add(path);
      else others.push(path);
    }
  }
  const borrowed = readText(join(git, "objects/info/alternates")).split("\n").filter(isAbsolute);
  return [...files, ...others, ...borrowed];
}

/** The folders on a PATH hold hundreds of links. They are followed again when one of the folders has changed, or after this long. */
const knownPrograms = new Memo<string[]>(10_000);

function programsIn(folders: string[], home: string): Promise<string[]> {
  const key = JSON.stringify([home, folders, folders.map((folder) => lstat(`${folder}/.`)?.ctimeMs)]);
  return knownPrograms.get(key, async () => programsAt([...folders, process.execPath], home));
}

/** The paths are spelled as programs spell them, so they may lead through links. */
export async function toolchainPaths(workplace: Workplace): Promise<string[]> {
  const { env, projectRoot } = workplace;
  // An agent can change the links in its project, so those are read once, by `pathsBeside`.
  const onPath = placesAt(["$PATH", ...SKILLS], env).filter((folder) => !isWithin(folder, projectRoot));
  return [
    ...(await programsIn(onPath, realHome(env))),
    PACKAGES.exec(packageRoot)?.[0] ?? packageRoot,
    ...placesAt(PLACES, env),
    ...settingsFiles(workplace),
    ...ancestors(projectRoot).flatMap((folder) => VERSION_FILES.map((name) => join(folder, name))),
  ];
}
