import { mkdir, mkdtemp, readlink, realpath, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { namesIn } from "../../files.ts";
import type { BackendNeeds } from "../../gate/contract.ts";
import { daemonTag } from "../../processes/tags.ts";
import type { Launch } from "../contract.ts";
import { geminiFolder, geminiHome, type Settings } from "./settings.ts";

/** The entries of the user's .gemini folder that are not linked, since each process has its own. */
const PRIVATE = new Set(["settings.json", "projects.json", "projects.json.lock", "tmp", "history"]);
/** Gemini CLI saves a renewed token in these. */
const TOKENS = ["oauth_creds.json", "mcp-oauth-tokens.json", "gemini-credentials.json", "google_accounts.json"];

interface Contents {
  settings: Settings;
  policy: string;
  /** The user's folder for the project's conversations. Without it, conversations are thrown away. */
  projectFolder?: string;
}

/** How to start Gemini CLI in a home of its own. */
interface OwnHome extends Pick<Launch, "command" | "env">, AsyncDisposable {
  folder: string;
  temporary: string;
  needs: BackendNeeds;
}

/** A link to the process's temporary folder, by which that is found again after a crash. */
const TEMPORARY = "temporary";

async function remove(root: string): Promise<void> {
  const temporary = await readlink(join(root, TEMPORARY)).catch(() => undefined);
  for (const folder of [temporary ?? [], root].flat())
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
}

/**
 * Gemini CLI must be able to write in its home, and its commands share its sandbox. So each process gets a throw-away
 * home that links to the user's login, instructions, skills and extensions, which stay read-only.
 */
export async function makeHome(launch: Launch, { settings, policy, projectFolder }: Contents): Promise<OwnHome> {
  const homes = join(launch.home.backends, "gemini");
  await mkdir(homes, { recursive: true, mode: 0o700 });
  const leftovers = namesIn(homes).filter((name) => !name.startsWith(daemonTag));
  await Promise.all(leftovers.map((name) => remove(join(homes, name))));

  const root = await realpath(await mkdtemp(join(homes, `${daemonTag}-`)));
  const folder = join(root, "home");
  const own = join(folder, ".gemini");
  const user = geminiFolder(launch.env);
  const shared = namesIn(user).filter((name) => !PRIVATE.has(name));
  const policyFile = join(root, "gate.toml");
  await mkdir(join(own, "tmp"), { recursive: true });
  await Promise.all([
    writeFile(policyFile, policy),
    writeFile(join(own, "settings.json"), JSON.stringify(settings)),
    ...shared.map((name) => symlink(join(user, name), join(own, name))),
    ...[".agents", ".env"].map((name) => symlink(join(geminiHome(launch.env), name), join(folder, name))),
    projectFolder && symlink(projectFolder, join(own, "tmp", basename(projectFolder))),
  ]);
  const tokens = shared.filter((name) => TOKENS.includes(name)).map((name) => join(user, name));
  // Gemini CLI writes the whole conversation, readable by all, to the temporary folder at each provider error.
  const temporary = await mkdtemp(join(launch.env.TMPDIR || tmpdir(), "deleg8-"));
  await symlink(temporary, join(root, TEMPORARY));
  const writable = await Promise.all(
    [own, temporary, projectFolder ?? [], tokens].flat().map((path) => realpath(path)),
  );
  return {
    folder,
    temporary,
    command: [...launch.command, "--acp", "--approval-mode=default", `--admin-policy=${policyFile}`],
    env: {
      ...launch.env,
      TMPDIR: temporary,
      GEMINI_CLI_HOME: folder,
      // A Google login that cannot be renewed would open a browser.
      NO_BROWSER: "true",
      // An untrusted folder gets neither the user's MCP servers nor its own instructions.
      GEMINI_CLI_TRUST_WORKSPACE: "true",
      // Either would start a second process.
      GEMINI_CLI_NO_RELAUNCH: "true",
      GEMINI_SANDBOX: "false",
    },
    needs: { writable, readOnly: [root, join(own, "settings.json")] },
    [Symbol.asyncDispose]: () => remove(root),
  };
}
