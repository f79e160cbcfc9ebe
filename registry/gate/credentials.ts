import { isAbsolute, join } from "node:path";
import { userHome } from "../config/settings-files.ts";
import { lstat } from "../files.ts";
import { isWithin, realPath } from "../paths.ts";
import type { Env } from "../schemas/home.ts";
import type { Workplace } from "./bounds.ts";

// Each place starts at the home folder or at a variable. Package registries' logins are not here: installs need them.

// biome-ignore format: a table
const BACKEND_LOGINS = [
  "~/.claude/.credentials.json", "~/.claude.json", "~/.claude.json.backup", "~/.claude/backups", "~/.claude/sessions",
  "$CLAUDE_CONFIG_DIR/.credentials.json", "$CLAUDE_CONFIG_DIR/.claude.json", "$CLAUDE_CONFIG_DIR/backups",
  "$CLAUDE_CONFIG_DIR/sessions",
  "~/.codex/auth.json", "~/.codex/.credentials.json", "$CODEX_HOME/auth.json", "$CODEX_HOME/.credentials.json",
  "~/.gemini/oauth_creds.json", "~/.gemini/mcp-oauth-tokens.json", "~/.gemini/gemini-credentials.json", "~/.gemini/.env",
  "$GEMINI_CLI_HOME/.gemini/oauth_creds.json", "$GEMINI_CLI_HOME/.gemini/gemini-credentials.json",
  "$XDG_DATA_HOME/opencode/auth.json", "$XDG_DATA_HOME/opencode/mcp-auth.json",
  "~/.omp/agent/agent.db", "~/.omp/agent/agent.db-wal", "~/.omp/agent/models.yml", "~/.omp/agent/.env", "~/.omp/.env",
  "$PI_CODING_AGENT_DIR/agent.db", "$PI_CODING_AGENT_DIR/agent.db-wal", "$XDG_DATA_HOME/omp/agent.db",
  "~/.pi/agent/auth.json", "$XDG_CONFIG_HOME/github-copilot",
  // Their settings hold the keys of providers and MCP servers.
  "~/.claude/settings.json", "~/.codex/config.toml", "$CODEX_HOME/config.toml", "~/.gemini/settings.json",
  "$XDG_CONFIG_HOME/opencode/opencode.json", "$XDG_CONFIG_HOME/opencode/opencode.jsonc", "~/.omp/agent/mcp.json",
  // Their conversations hold whatever was pasted, read or printed there, such as the link to deleg8's page.
  ...["~/.claude", "$CLAUDE_CONFIG_DIR"].flatMap((top) => ["projects", "history.jsonl", "paste-cache", "file-history"].map((name) => `${top}/${name}`)),
  ...["~/.codex", "$CODEX_HOME"].flatMap((top) => ["sessions", "archived_sessions", "history.jsonl", "shell_snapshots"].map((name) => `${top}/${name}`)),
  ...["~/.omp/agent", "$PI_CODING_AGENT_DIR", "$XDG_DATA_HOME/omp"].flatMap((top) => [`${top}/sessions`, `${top}/history.db`]),
  ...["opencode.db", "opencode.db-wal", "storage"].map((name) => `$XDG_DATA_HOME/opencode/${name}`),
  "~/.gemini/tmp", "$GEMINI_CLI_HOME/.gemini/tmp",
];

// biome-ignore format: a table
const CREDENTIALS = [
  ...BACKEND_LOGINS,
  "~/.ssh", "~/.gnupg", "$GNUPGHOME", "~/.env", "~/.netrc", "$NETRC", "~/.pypirc", "~/.gem/credentials", "~/.ivy2/.credentials",
  "~/.pgpass", "~/.my.cnf", "~/.Xauthority", "$XAUTHORITY", "~/.bash_history", "~/.zsh_history",
  // Clouds
  "~/.aws", "$AWS_SHARED_CREDENTIALS_FILE", "$AWS_WEB_IDENTITY_TOKEN_FILE", "~/.azure", "$AZURE_CONFIG_DIR",
  "~/.config/gcloud", "$CLOUDSDK_CONFIG", "$GOOGLE_APPLICATION_CREDENTIALS", "~/.kube", "$KUBECONFIG", "~/.oci",
  "~/.docker/config.json", "$DOCKER_CONFIG/config.json", "$XDG_CONFIG_HOME/containers/auth.json", "~/.vault-token",
  "~/.terraform.d/credentials.tfrc.json", "~/.pulumi/credentials.json", "~/.fly/config.yml", "~/.s3cfg", "~/.boto",
  "$XDG_CONFIG_HOME/doctl", "$XDG_CONFIG_HOME/rclone", "$XDG_CONFIG_HOME/.wrangler", "$XDG_CONFIG_HOME/netlify",
  "$XDG_DATA_HOME/com.vercel.cli", "~/.cache/huggingface/token", "/var/run/secrets",
  // Forges
  "~/.git-credentials", "$XDG_CONFIG_HOME/git/credentials", "$XDG_CONFIG_HOME/gh/hosts.yml", "$GH_CONFIG_DIR/hosts.yml",
  "$XDG_CONFIG_HOME/glab-cli", "$XDG_CONFIG_HOME/hub",
  // Keyrings
  "$XDG_DATA_HOME/keyrings", "$XDG_DATA_HOME/kwalletd", "~/.password-store", "$XDG_CONFIG_HOME/op",
  "$XDG_CONFIG_HOME/sops", "$XDG_CONFIG_HOME/Bitwarden CLI", "~/Library/Keychains",
  // Browsers
  "~/.mozilla", "~/.thunderbird", "~/snap/firefox", "~/snap/chromium", "~/.var/app", "$XDG_CONFIG_HOME/mozilla",
  ...["google-chrome", "chromium", "BraveSoftware", "microsoft-edge", "vivaldi", "opera"].map((name) => `$XDG_CONFIG_HOME/${name}`),
  ...["Google/Chrome", "Chromium", "Firefox", "BraveSoftware", "Microsoft Edge", "Arc"].map((name) => `~/Library/Application Support/${name}`),
  "~/Library/Safari", "~/Library/Cookies",
];

/** What listens on these does for a caller whatever the user could. `/run/WSL` starts Windows programs. */
// biome-ignore format: a table
const SOCKETS = [
  "/var/run/docker.sock", "$DOCKER_HOST", "$CONTAINER_HOST", "~/.docker/run", "~/.docker/desktop", "~/.colima",
  "~/.orbstack/run", "~/.rd/docker.sock", "/run/containerd", "/run/podman", "/run/libvirt", "/run/snapd.socket",
  "/var/snap/lxd/common/lxd/unix.socket", "/var/lib/incus/unix.socket", "/run/systemd/private", "/run/dbus", "/run/WSL",
  "$SSH_AUTH_SOCK", "~/.1password", "$DBUS_SESSION_BUS_ADDRESS", "$VSCODE_IPC_HOOK_CLI", "$VSCODE_GIT_IPC_HANDLE",
  "~/.git-credential-cache", "~/.cache/git/credential", `/tmp/tmux-${process.getuid?.()}/default`, "/run/screen",
  ...["bus", "systemd", "docker.sock", "podman", "gnupg", "keyring", "gcr", "openssh_agent", "ssh-agent.socket"].map((name) => `$XDG_RUNTIME_DIR/${name}`),
];

export function backendLogins(env: Env): string[] {
  return existing(BACKEND_LOGINS, env);
}

/** Whether a path in a project is named as a credential in the home is, such as `deploy/.kube/config`. */
export function isCredentialName(path: string): boolean {
  // Whether a project's `.env` is secret depends on what it holds.
  return CREDENTIALS.some((place) => /^~\/(?!\.env$)/.test(place) && `/${path}/`.includes(`${place.slice(1)}/`));
}

/** The paths that these places stand for, whether they exist or not. */
export function placesAt(places: string[], env: Env): string[] {
  const home = userHome(env);
  const usual: Env = {
    XDG_CONFIG_HOME: join(home, ".config"),
    XDG_DATA_HOME: join(home, ".local/share"),
    XDG_STATE_HOME: join(home, ".local/state"),
    XDG_RUNTIME_DIR: `/run/user/${process.getuid?.()}`,
  };
  return places.flatMap((place) => {
    const [, name, rest = ""] = /^\$(\w+)(.*)/.exec(place) ?? [];
    if (!name) return place.replace(/^~/, () => home);
    // A variable may hold a list of paths, or an address such as `unix:path=/run/bus,guid=…`.
    const values = (env[name] ?? "").replace(/^unix:(\/\/|path=)|,.*/g, "").split(":");
    return [...values, usual[name] ?? ""].filter(isAbsolute).map((value) => value + rest);
  });
}

/** The real paths of those of the places that exist. */
export function existing(places: string[], env: Env): string[] {
  const paths = placesAt(places, env).filter(lstat);
  return [...new Set(paths.map((path) => realPath(path)))];
}

/**
 * What an agent may not read or connect to, and what is `readable` for it. Only the config opens a credential, and only
 * by naming it or a path in it. `logins` are those of a backend that runs in the agent's sandbox.
 */
export function hiddenPaths(
  { root, projectRoot, rules, env, home }: Workplace,
  logins: string[] = [],
): Record<"credentials" | "sockets" | "readable", string[]> {
  const real = (paths: string[] = []): string[] => paths.map((path) => realPath(path));
  const isIn = (folders: string[], path: string): boolean => folders.some((folder) => isWithin(path, folder));
  const [configured, backends, writable] = [real(rules.readable), real(logins), real(rules.writable)];
  const isOpened = (path: string): boolean => configured.includes(path) || isIn(backends, path) || isWithin(root, path);
  // `.env` is also a usual name for a Python environment.
  const usual = existing(CREDENTIALS, env).filter(
    (path) => !isOpened(path) && !(path.endsWith("/.env") && lstat(path)?.isDirectory()),
  );
  const named = real(rules.hidden);
  const inWorktree = named
    .filter((path) => isWithin(path, projectRoot))
    .map((path) => root + path.slice(projectRoot.length));
  const credentials = [...new Set([...usual, ...named, ...inWorktree])];
  const sockets = existing(SOCKETS, env).filter((path) => !isIn(writable, path));
  const closed = [...credentials, ...sockets, ...real([home.state, home.sockets])];
  const asked = real(rules.alsoReadable).filter((path) => !isIn(closed, path));
  return { credentials, sockets, readable: [...configured, ...backends, ...asked] };
}
