import { join, relative } from "node:path";
import type { Journal } from "../changes/journal.ts";
import { hasContent } from "../changes/versions.ts";
import { namesIn, readText } from "../files.ts";
import { toPath } from "../git/byte-paths.ts";
import { gitIn, textRecords } from "../git/git.ts";
import { covers } from "../sandbox/hosts.ts";
import { PUBLIC_HOSTS } from "../sandbox/public-hosts.ts";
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
  ".bundle/config",
];
const MOST_FILES = 500;
const MOST_NAMES = 4;

/** Where a project's packages and code come from. To judge a host, the cheapest places are looked in first. */
export class Sources {
  /** The command that the agent ran last, which may name the packages that it wants. */
  command = "";
  readonly #registries: Registry[] = [];
  readonly #hosts = new Set<string>();
  /** The hosts that the agent has asked for. */
  readonly #wanted = new Set<string>();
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
    this.#wanted.add(host);
    if (this.#hosts.has(host) || PUBLIC_HOSTS.some((pattern) => covers(pattern, host))) return true;
    const all = questions(this.workplace.env);
    const ask = (some: typeof all): Promise<unknown> =>
      Promise.all(some.map(({ program, answer }) => this.#learn(program, answer)));
    const steps = [
      () => this.isRegistry(host),
      () => this.#learn("remotes", () => this.#remotes()),
      () => ask(all.filter(({ program }) => this.command.includes(program))),
      () => ask(all),
      () => this.#askRegistries(),
    ];
    for (const step of steps) {
      await step();
      if (this.#hosts.has(host)) return true;
    }
    return false;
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

  /** Some npm packages that the agent may be after: those that its command names, then the project's. */
  #packageNames(): string[] {
    const typed = /\b(?:install|i|add|[a-z]{2,3}x) ([^;&|>\n]*)/.exec(this.command)?.[1] ?? "";
    const named = typed.match(/(?<![^\s"'])(@[\w.-]+\/)?\w[\w.-]*(?![\w./-])/g) ?? [];
    const declared = this.#inTopFolders(() => ["package.json"]).flatMap((path) => {
      const { dependencies, devDependencies } = Object(parseJson(readText(join(this.workplace.root, path)).trim()));
      return Object.keys({ ...dependencies, ...devDependencies });
    });
    // A mirror of the public registry has `ms`, whatever the agent is after.
    return [...named.slice(0, MOST_NAMES), ...declared.slice(0, MOST_NAMES), "ms"];
  }

  /** Asks the npm registries that the agent is using where their files lie. */
  async #askRegistries(): Promise<void> {
    const [{ downloadHosts }, settings] = await Promise.all([import("../sandbox/downloads.ts"), this.settings()]);
    const cafile = /^\s*(?:cafile|cainfo|cert) *= *"?([^"\n]+)/m.exec(settings)?.[1];
    const env = { ...(cafile && { npm_config_cafile: cafile }), ...this.workplace.env };
    const all = this.#registries.filter(({ kind }) => kind === "npm");
    const inUse = all.filter(({ host }) => this.#wanted.has(host));
    // A manager that has the index in its cache goes straight to the files.
    const asked = inUse.length === 0 && /\b(p?np[mx]|bunx?|yarn)\b/.test(this.command) ? all : inUse;
    const asking = asked.flatMap((registry) =>
      this.#packageNames().map((name) =>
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
