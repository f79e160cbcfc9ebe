import { basename, join } from "node:path";
import { userHome } from "../config/settings-files.ts";
import { readText } from "../files.ts";
import { Memo } from "../memo.ts";
import { tagged } from "../processes/tags.ts";
import type { Env } from "../schemas/home.ts";
import { hostIn } from "./hosts.ts";

/** A place that packages or code come from. `kind` is set where it can be asked for its download hosts. */
export interface Registry {
  host: string;
  url: string;
  kind?: "npm" | "python" | "cargo" | "go";
}

type RegistryKind = Registry["kind"];

const ANSWER_MS = 10_000;
const ANSWER_KEPT_MS = 5 * 60_000;
const URLS = /\b(?:https?|ssh|git):\/\/[^\s"'`,|<>]+/g;

/** Settings and lockfiles by name, with the lines that say where packages come from. Others link to sponsors and docs. */
// biome-ignore format: a table
const FILES: [name: RegExp, lines: RegExp, kind?: RegistryKind][] = [
  [/^(\.?npmrc|\.yarnrc(\.yml)?|\.?bunfig\.toml|pnpm-workspace\.yaml)$/, /^(?!\s*[#;]).*(registry|url|@\S+ *=|^\s*"?[\w-]+"? *= *["{]).*/gim, "npm"],
  [/^(package-lock\.json|npm-shrinkwrap\.json|yarn\.lock|pnpm-lock\.yaml)$/, /\b(resolved|resolution|tarball)\b.*/g],
  [/^bun\.lock$/, /": \[.*/g],
  [/^(pip\.conf|uv\.toml|Pipfile|requirements.*\.txt)$/, /^(?!\s*[#;])(.*(url|index|links|@ ).*|\s+\S+:\/\/.*)/gm, "python"],
  [/^pyproject\.toml$/, /^\s*(url|(extra-)?index-url|git) *=.*|\bgit *=.*|@ .*/gm, "python"],
  [/^(uv\.lock|poetry\.lock|pdm\.lock|pylock\.toml)$/, /\b(url|registry|git) = "[^"]*/g],
  [/^config(\.toml)?$/, /\b(index|registry) *=.*/g, "cargo"],
  [/^env$/, /^GOPROXY=.*/gm, "go"],
  [/^Cargo\.lock$/, /^source = "(sparse|git)\+.*/gm],
  [/^Gemfile(\.lock)?$/, /^\s*(source|remote:) .*/gm],
  [/^(gradle|maven)-wrapper\.properties$/, /^distributionUrl.*/gm],
  [/^(settings\.xml|nuget\.config)$/i, /<(url>|add ).*/g],
  [/^\.gitmodules$/, /^\s*url *=.*/gm],
];

/** The user's own settings for package managers, which may hold logins too. */
export function usersSettings(env: Env): string[] {
  const home = userHome(env);
  const config = env.XDG_CONFIG_HOME || join(home, ".config");
  const cargo = env.CARGO_HOME || join(home, ".cargo");
  return [
    ...[".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".pip/pip.conf", ".m2/settings.xml"].map((name) =>
      join(home, name),
    ),
    ...[".bunfig.toml", "pip/pip.conf", "uv/uv.toml", "go/env"].map((name) => join(config, name)),
    ...["config.toml", "config", "credentials.toml"].map((name) => join(cargo, name)),
    join(home, ".gradle/gradle.properties"),
    ...["go/env", "pip/pip.conf"].map((name) => join(home, "Library/Application Support", name)),
    "/etc/pip.conf",
    "/etc/uv/uv.toml",
  ];
}

export function namesRegistries(path: string): boolean {
  const name = basename(path);
  return FILES.some(([names]) => names.test(name)) && (!/^(config|env)/.test(name) || /cargo\/[^/]+$/.test(path));
}

/** Also reads git's short form, `user@host:path`. Of a lockfile's thousands of addresses, one for each host is kept. */
export function registriesAt(text: string, kind?: RegistryKind): Registry[] {
  const spelled = text.replaceAll("\\:", ":").replace(/(?<=^|[\s=])[\w.-]+@([\w.-]+):(?!\/\/)/g, "ssh://$1/");
  const urls = (spelled.match(URLS) ?? []).map((url) => (kind ? url : url.split("/", 3).join("/")));
  return [...new Set(urls)].flatMap((url) => {
    const host = hostIn(url);
    return host && !host.startsWith("*") ? { host, url, kind } : [];
  });
}

export function registriesIn(path: string, text: string): Registry[] {
  const [, lines, kind] = FILES.find(([names]) => names.test(basename(path))) ?? [];
  return lines ? registriesAt(text.match(lines)?.join("\n") ?? "", kind) : [];
}

const VARIABLES: [name: RegExp, kind: RegistryKind][] = [
  [/^((npm|bun|pnpm)_config_.*registry|(yarn|corepack)_(npm_)?registry(_server)?)$/i, "npm"],
  [/^(PIP|UV)_((EXTRA_)?INDEX(_URL)?|DEFAULT_INDEX|FIND_LINKS)$/, "python"],
  [/^CARGO_REGISTRIES_\w+_INDEX$/, "cargo"],
  [/^GOPROXY$/, "go"],
];

/** Programs that cannot be asked where they download from. */
const BUILT_IN: [programs: string[], urls: string, kind?: RegistryKind][] = [
  [["bun", "deno"], "https://registry.npmjs.org/", "npm"],
  [["deno"], "https://jsr.io"],
  [["uv", "poetry", "pdm", "python3", "pip"], "https://pypi.org https://files.pythonhosted.org"],
  [["cargo"], "https://index.crates.io https://static.crates.io"],
  [["mvn", "gradle", "java"], "https://repo.maven.apache.org https://repo1.maven.org https://plugins.gradle.org"],
  [["dart"], "https://pub.dev"],
];

/** The registries that can be told without running anything. */
export function usersRegistries(env: Env): Registry[] {
  const isInstalled = (program: string): boolean => Bun.which(program, { PATH: env.PATH }) !== null;
  return [
    ...usersSettings(env).flatMap((file) => registriesIn(file, readText(file))),
    ...Object.entries(env).flatMap(([name, value]) =>
      VARIABLES.flatMap(([names, kind]) => (names.test(name) ? registriesAt(value, kind) : [])),
    ),
    ...BUILT_IN.flatMap(([programs, urls, kind]) => (programs.some(isInstalled) ? registriesAt(urls, kind) : [])),
  ];
}

/** How to ask each package manager, and the lines of its answer that count. */
// biome-ignore format: a table
const QUESTIONS: [argv: string[], lines: RegExp, kind?: RegistryKind][] = [
  [["npm", "config", "list", "--json"], /registry":.*/g, "npm"],
  [["go", "env", "GOPROXY", "GOSUMDB"], /.+/g, "go"],
  [["pip", "config", "list"], /(index-url|find-links)=.*/g, "python"],
  [["pnpm", "config", "list", "--json"], /registry":.*/g, "npm"],
  [["yarn", "config", "get", "registry"], /.+/g, "npm"],
  [["gem", "sources"], /.+/g],
  [["composer", "config", "--global", "--list"], /^\[repositories.*/gm],
  [["dotnet", "nuget", "list", "source"], /.+/g],
  [["conda", "config", "--show", "channel_alias", "channels", "default_channels"], /.+/g],
  [["micromamba", "config", "list", "--all", "channel_alias", "channels"], /.+/g],
  [["apt-get", "update", "--print-uris"], /^'\S+/gm],
];

const answers = new Memo<Registry[]>(ANSWER_KEPT_MS);

async function ask([argv, lines, kind]: (typeof QUESTIONS)[number], env: Env): Promise<Registry[]> {
  // Outside the project, so that nothing which an agent wrote is read or run.
  const quiet = { COREPACK_ENABLE_NETWORK: "0", npm_config_update_notifier: "false", GOTOOLCHAIN: "local" };
  const options = { cwd: "/", env: { ...env, ...quiet, ...tagged() }, timeout: ANSWER_MS };
  const answer = await Bun.spawn(argv, { ...options, stdio: ["ignore", "pipe", "ignore"] }).stdout.text();
  // Go names its checksum database without a scheme.
  return registriesAt(
    answer
      .replace(/^sum\.\S+$/m, "https://$&")
      .match(lines)
      ?.join("\n") ?? "",
    kind,
  );
}

/** One question for each installed package manager. The answers serve all agents for a few minutes. */
export function questions(env: Env): { program: string; answer(): Promise<Registry[]> }[] {
  const caller = Bun.hash(JSON.stringify(env));
  return QUESTIONS.flatMap((question) => {
    const [program = ""] = question[0];
    if (!Bun.which(program, { PATH: env.PATH })) return [];
    return { program, answer: () => answers.get(`${program} ${caller}`, () => ask(question, env).catch(() => [])) };
  });
}
