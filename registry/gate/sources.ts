import { basename, join, relative } from "node:path";
import type { Journal } from "../changes/journal.ts";
import { hasContent } from "../changes/versions.ts";
import { namesIn, readText } from "../files.ts";
import { toPath } from "../git/byte-paths.ts";
import { gitIn, textRecords } from "../git/git.ts";
import {
  namesRegistries,
  questions,
  type Registry,
  registriesAt,
  registriesIn,
  usersRegistries,
  usersSettings,
} from "../sandbox/registries.ts";
import { secretsInSettings } from "../secret-values.ts";
import { secretsOf } from "../secrets.ts";
import { parseJson } from "../text.ts";
import type { Workplace } from "./bounds.ts";
import { loginFor } from "./logins.ts";

const PROJECT_SETTINGS = [
  ".npmrc",
  ".yarnrc",
  ".yarnrc.yml",
  "bunfig.toml",
  "uv.toml",
  "pip.conf",
  ".cargo/config.toml",
];
const MOST_FILES = 500;
const MOST_NAMES = { npm: 4, python: 4, cargo: 1, go: 100 };
const MANAGERS = {
  npm: /\b(p?np[mx]|bunx?|yarn)\b/,
  python: /\b(pip[3x]?|uvx?|poetry)\b/,
  cargo: /\bcargo\b/,
  go: /\bgo\b/,
};

/** Where a project's packages and code come from. To judge a host, the cheapest places are looked in first. */
export class Sources {
  /** The command that the agent ran last, which may name the packages that it wants. */
  command = "";
  readonly #registries: Registry[] = [];
  readonly #hosts = new Set<string>();
  /** The hosts that the agent has used. */
  readonly #used = new Set<string>();
  readonly #learnt = new Map<string, Promise<void>>();
  #settings: Promise<string> | undefined;

  constructor(
    private readonly workplace: Workplace,
    private readonly journal: Journal,
  ) {}

  /** The text of the project's and the user's settings for package managers. */
  settings(): Promise<string> {
    this.#settings ??= this.#originals(this.#inTopFolders(() => PROJECT_SETTINGS)).then((files) => {
      const texts = [...files.values(), ...usersSettings(this.workplace.env).map(readText)].join("\n");
      secretsOf(this.workplace.projectRoot).learn(secretsInSettings(texts));
      return texts;
    });
    return this.#settings;
  }

  /** Whether packages come from this host, by the settings and lockfiles alone. */
  async isRegistry(host: string): Promise<boolean> {
    await this.#learn("user", async () => usersRegistries(this.workplace.env));
    const isKnown = (): boolean => this.#registries.some((registry) => registry.host === host);
    if (!isKnown()) await this.#learn("project", () => this.#projectRegistries());
    return isKnown();
  }

  async includes(host: string): Promise<boolean> {
    const isFound = async (learning: Promise<unknown>): Promise<boolean> => learning.then(() => this.#hosts.has(host));
    const found = async (): Promise<boolean> => {
      if (await this.isRegistry(host)) return true;
      if (await isFound(this.#learn("remotes", () => this.#remotes()))) return true;
      if (await isFound(this.#askRegistries())) return true;
      const all = questions(this.workplace.env);
      for (const asked of [all.filter(({ program }) => this.command.includes(program)), all]) {
        if (await isFound(Promise.all(asked.map(({ program, answer }) => this.#learn(program, answer))))) return true;
      }
      return isFound(this.#askRegistries());
    };
    if (!this.#hosts.has(host) && !(await found())) return false;
    this.#used.add(host);
    return true;
  }

  #learn(source: string, read: () => Promise<Registry[]>): Promise<void> {
    return this.#learnt.getOrInsertComputed(source, async () => {
      for (const registry of await read().catch(() => [])) {
        this.#registries.push(registry);
        this.#hosts.add(registry.host);
      }
    });
  }

  /** Paths from the top of the tree, in the top folder and in the agent's. */
  #inTopFolders(names: (folder: string) => string[]): string[] {
    const { root, cwd } = this.workplace;
    return [...new Set([root, cwd])].flatMap((folder) =>
      names(folder).map((name) => relative(root, join(folder, name))),
    );
  }

  /** Files as they were before the agent wrote them, so that it cannot add a host. A worktree's come from the checkout. */
  async #originals(paths: string[]): Promise<Map<string, string>> {
    const { root, projectRoot } = this.workplace;
    const present = paths.map((path) => [path, readText(join(projectRoot, path))] as const).filter(([, text]) => text);
    const edits = root === projectRoot && present.length > 0 ? await this.journal.entries() : [];
    const before = new Map(edits.toReversed().map((edit) => [edit.path, edit.before]));
    return new Map(
      present.map(([path, text]) => {
        const version = before.get(toPath(path));
        if (version === undefined) return [path, text];
        return [path, hasContent(version) ? readText(this.journal.tree.kept.file(version)) : ""];
      }),
    );
  }

  async #projectRegistries(): Promise<Registry[]> {
    const { projectRoot, env } = this.workplace;
    const tracked = await gitIn(projectRoot, env)(["ls-files", "-z"]).then(textRecords, () => []);
    const paths = new Set([...this.#inTopFolders((folder) => [...PROJECT_SETTINGS, ...namesIn(folder)]), ...tracked]);
    const files = await this.#originals([...paths].filter(namesRegistries).slice(0, MOST_FILES));
    return [...files].flatMap(([path, text]) => registriesIn(path, text));
  }

  async #remotes(): Promise<Registry[]> {
    const remotes = registriesAt(await gitIn(this.workplace.projectRoot, this.workplace.env)(["remote", "--verbose"]));
    // A forge's login is no registry's, so these hosts are not among those that `isRegistry` knows.
    for (const { host } of remotes) this.#hosts.add(host);
    return [];
  }

  /** Some packages that the agent may be after: those that its command names, then the project's. */
  #packageNames(kind: keyof typeof MOST_NAMES): string[] {
    const read = (wanted: RegExp): string[] =>
      this.#inTopFolders(namesIn)
        .filter((path) => wanted.test(basename(path)))
        .map((path) => readText(join(this.workplace.root, path)));
    const found = (texts: string[], pattern: RegExp): string[] =>
      texts.flatMap((text) => [...text.matchAll(pattern)].map((match) => match.slice(1).join("@")));
    const typed = found([this.command], /\b(?:install|i|add|get|download|--with|[a-z]{2,3}x) ([^;&|>\n]*)/g);
    const named = found(
      typed,
      kind === "go" ? /(?<!\S)(\w[\w.-]*\/\S+)/g : /(?<![^\s"'])((?:@[\w.-]+\/)?\w[\w.-]*)(?![\w./-])/g,
    );
    const declared = {
      npm: () =>
        read(/^package\.json$/).flatMap((text) => {
          const { dependencies, devDependencies } = Object(parseJson(text.trim()));
          return Object.keys({ ...dependencies, ...devDependencies });
        }),
      python: () => [
        ...found(read(/^requirements.*\.txt$/), /^(\w[\w.-]*)/gm),
        ...found(found(read(/^pyproject\.toml$/), /^(?:dependencies|dev) *= *\[([^\]]*)/gm), /"(\w[\w.-]*)/g),
      ],
      cargo: () => found(found(read(/^Cargo\.toml$/), /dependencies\]([^[]*)/g), /^([\w-]+) *=/gm),
      go: () => found(read(/^go\.mod$/), /(\S+\/\S+) (v\S+)/g),
    };
    const names = [named, declared[kind]()].flatMap((some) => some.slice(0, MOST_NAMES[kind]));
    // An index that mirrors the public one has these, whatever the agent is after.
    return [...names, ...(kind === "go" ? [] : [{ npm: "ms", python: "pip", cargo: "libc" }[kind]])];
  }

  /** Asks the registries that the agent is using where their files lie. */
  async #askRegistries(): Promise<void> {
    const [{ downloadHosts }, settings] = await Promise.all([import("../sandbox/downloads.ts"), this.settings()]);
    const cafile = /^\s*(?:cafile|cainfo|cert) *= *"?([^"\n]+)/m.exec(settings)?.[1];
    const env = { ...(cafile && { npm_config_cafile: cafile }), ...this.workplace.env };
    const inUse = this.#registries.filter(({ host }) => this.#used.has(host));
    // A manager that has the index in its cache goes straight to the files.
    const named = this.#registries.filter(
      ({ kind }) => kind && MANAGERS[kind].test(this.command) && !inUse.some((other) => other.kind === kind),
    );
    const asking = [...inUse, ...named].flatMap((registry) =>
      (registry.kind ? this.#packageNames(registry.kind) : []).map((name) =>
        this.#learn(`${registry.url} ${name}`, async () => {
          for (const host of await downloadHosts(registry, name, loginFor(registry, settings, env), env))
            this.#hosts.add(host);
          return [];
        }),
      ),
    );
    await Promise.all(asking);
  }
}
