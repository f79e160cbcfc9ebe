import { basename, join } from "node:path";
import { userHome, xdgFolder } from "../config/settings-files.ts";
import { readText } from "../files.ts";
import { Memo } from "../memo.ts";
import { packageRoot } from "../processes/bun.ts";
import { tagged } from "../processes/tags.ts";
import type { Env } from "../schemas/home.ts";
import { hostIn } from "./hosts.ts";
import { AgentProxy } from "./proxy.ts";

/** A place that packages or code come from. An npm registry can be asked for its download hosts. */
export interface Registry {
  host: string;
  url: string;
  kind?: "npm";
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
  [/^(pip\.conf|uv\.toml|Pipfile|requirements.*\.txt)$/, /^(?!\s*[#;])(.*(url|index|links|@ ).*|\s+\S+:\/\/.*)/gm],
  [/^pyproject\.toml$/, /^\s*(url|(extra-)?index-url|git) *=.*|\bgit *=.*|@ .*/gm],
  [/^(uv\.lock|poetry\.lock|pdm\.lock|pylock\.toml)$/, /\b(url|registry|git) = "[^"]*/g],
  [/^config(\.toml)?$/, /(\b(index|registry) *=|^BUNDLE_MIRROR\S* ).*/gm],
  [/^env$/, /^GOPROXY=.*/gm],
  [/^Cargo\.lock$/, /^source = "(sparse|git)\+.*/gm],
  [/^Gemfile(\.lock)?$/, /^\s*(source|remote:) .*/gm],
  [/^(gradle|maven)-wrapper\.properties$/, /^distributionUrl.*/gm],
  [/^(settings\.xml|nuget\.config)$/i, /<(url>|add ).*/g],
  [/^pom\.xml$/, /<(repository|pluginRepository)>.*?<\/\1>/gs],
  [/^(build|settings|init)\.gradle(\.kts)?$/, /\b(maven|ivy)\s*(\([^)]*|\{([^{}]|\{[^{}]*\})*)/g],
  [/^(build|plugins)\.sbt$/, /"\s+at\s+"[^"]*/g],
  [/^composer\.(json|lock)$/, /"type":\s*"(composer|vcs|git|zip|tar)",\s*"url":\s*"[^"]*/g],
  [/^\.gemrc$/, /^\s*- .*/gm],
  [/^\.gitmodules$/, /^\s*url *=.*/gm],
];

/** The user's own settings for package managers, which may hold logins too. */
export function usersSettings(env: Env): string[] {
  const home = userHome(env);
  const config = xdgFolder("XDG_CONFIG_HOME", env);
  const cargo = env.CARGO_HOME || join(home, ".cargo");
  return [
    ...[
      ".npmrc",
      ".yarnrc",
      ".yarnrc.yml",
      ".bunfig.toml",
      ".pip/pip.conf",
      ".m2/settings.xml",
      ".gemrc",
      ".bundle/config",
    ].map((name) => join(home, name)),
    ...[".bunfig.toml", "pip/pip.conf", "uv/uv.toml", "go/env"].map((name) => join(config, name)),
    ...["config.toml", "config", "credentials.toml"].map((name) => join(cargo, name)),
    ...["gradle.properties", "init.gradle", "init.gradle.kts"].map((name) => join(home, ".gradle", name)),
    ...["go/env", "pip/pip.conf"].map((name) => join(home, "Library/Application Support", name)),
    ...(env.PIP_CONFIG_FILE ? [env.PIP_CONFIG_FILE] : []),
    "/etc/pip.conf",
    "/etc/xdg/pip/pip.conf",
    "/etc/uv/uv.toml",
  ];
}

export function namesRegistries(path: string): boolean {
  const name = basename(path);
  return (
    FILES.some(([names]) => names.test(name)) && (!/^(config|env)/.test(name) || /(cargo|bundle)\/[^/]+$/.test(path))
  );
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

const VARIABLES: [name: RegExp, kind?: RegistryKind][] = [
  [/^((npm|bun|pnpm)_config_.*registry|(yarn|corepack)_(npm_)?registry(_server)?)$/i, "npm"],
  [/^(PIP|UV)_((EXTRA_)?INDEX(_URL)?|DEFAULT_INDEX|FIND_LINKS)$|^CARGO_REGISTRIES_\w+_INDEX$|^GOPROXY$/],
  [/_(MIRROR|DIST_?URL|DIST_SERVER|DOWNLOAD_(HOST|BASE_URL)|HOSTED_URL)$/i],
];

/** The registries that can be told without running anything. */
export function usersRegistries(env: Env): Registry[] {
  return [
    ...usersSettings(env).flatMap((file) =>
      registriesIn(file === env.PIP_CONFIG_FILE ? "pip.conf" : file, readText(file)),
    ),
    ...Object.entries(env).flatMap(([name, value]) =>
      VARIABLES.flatMap(([names, kind]) => (names.test(name) ? registriesAt(value, kind) : [])),
    ),
  ];
}

/** How to ask each package manager, and the lines of its answer that count. */
// biome-ignore format: a table
const QUESTIONS: [argv: string[], lines: RegExp, kind?: RegistryKind][] = [
  [["npm", "config", "list", "--json"], /registry":.*/g, "npm"],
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
  return registriesAt(answer.match(lines)?.join("\n") ?? "", kind);
}

/** Bun cannot print its default registry, which pnpm and Deno share. It shows it to a proxy that lets nothing through. */
async function askBun(): Promise<Registry[]> {
  const found: Registry[] = [];
  const proxy = await new AgentProxy({}, async (host) => {
    found.push(...registriesAt(`https://${host}/`, "npm"));
    return "Only the host was wanted.";
  }).listen();
  const options = { cwd: packageRoot, env: { ...proxy.variables, ...tagged() }, timeout: ANSWER_MS };
  await Bun.spawn([process.execPath, "info", "ms"], { ...options, stdio: ["ignore", "ignore", "ignore"] }).exited;
  proxy.close();
  return found;
}

/** One question for each installed package manager. The answers serve all agents for a few minutes. */
export function questions(env: Env): { program: string; answer(): Promise<Registry[]> }[] {
  const caller = Bun.hash(JSON.stringify(env));
  const installed = QUESTIONS.flatMap((question) => {
    const [program = ""] = question[0];
    if (!Bun.which(program, { PATH: env.PATH })) return [];
    return { program, answer: () => answers.get(`${program} ${caller}`, () => ask(question, env).catch(() => [])) };
  });
  return [...installed, { program: "bun", answer: () => answers.get("bun", askBun) }];
}
