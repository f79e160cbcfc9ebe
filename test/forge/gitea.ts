import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { eventually, writeFiles } from "../support/scratch.ts";

/** A real Gitea on loopback, with the users `me` and `colleague`. */
export async function startGitea() {
  const folder = mkdtempSync(join(tmpdir(), "deleg8-gitea-"));
  const probe = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } });
  const site = `http://127.0.0.1:${probe.port}`;
  writeFiles(folder, {
    "app.ini": `RUN_MODE = prod
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = ${folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${probe.port}
ROOT_URL = ${site}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
`,
  });
  const env = { PATH: process.env.PATH, HOME: folder };
  const args = ["--config", join(folder, "app.ini")];
  const gitea = async (...more) => (await promisify(execFile)("gitea", [...args, ...more], { env })).stdout;
  await gitea("migrate");
  const tokens = {};
  for (const name of ["me", "colleague"]) {
    const user = ["--username", name, "--email", `${name}@example.invalid`, "--password", crypto.randomUUID()];
    const said = await gitea("admin", "user", "create", ...user, "--access-token", "--must-change-password=false");
    tokens[name] = /\b[\da-f]{40}\b/.exec(said)[0];
  }
  probe.stop();
  const server = Bun.spawn(["gitea", ...args, "web"], { env, stdio: ["ignore", "ignore", "inherit"] });
  await eventually(() => fetch(`${site}/api/v1/version`).catch(() => false));

  async function api(route, body, user = "me") {
    const [method, path] = route.split(" ");
    const headers = { authorization: `token ${tokens[user]}`, "content-type": "application/json" };
    const response = await fetch(`${site}/api/v1${path}`, { method, headers, body: body && JSON.stringify(body) });
    const text = await response.text();
    if (!response.ok) throw new Error(`${route}: ${response.status} ${text}`);
    return text && JSON.parse(text);
  }

  /** Plays a runner of Gitea Actions, which takes the job that waits and fails it with this log. */
  async function failJob(repo, lines) {
    const headers = { "content-type": "application/json" };
    const call = async (name, fields) => {
      const url = `${site}/api/actions/runner.v1.RunnerService/${name}`;
      return (await fetch(url, { method: "POST", headers, body: JSON.stringify(fields) })).json();
    };
    const { token } = await api(`POST ${repo}/actions/runners/registration-token`);
    const { runner } = await call("Register", { name: "test", token, labels: ["here"] });
    Object.assign(headers, { "x-runner-uuid": runner.uuid, "x-runner-token": runner.token });
    const { id } = await eventually(async () => (await call("FetchTask", {})).task);
    const time = new Date().toISOString();
    await call("UpdateLog", { taskId: id, rows: lines.map((content) => ({ time, content })), noMore: true });
    await call("UpdateTask", { state: { id, result: "RESULT_FAILURE", stoppedAt: time } });
  }

  /** A line for git's `store` helper. */
  const login = (user) => site.replace("//", `//${user}:${tokens[user]}@`);

  /** Becomes the `origin` of a world's project, which its user is logged in to and a colleague may push to. */
  async function host(world) {
    await api("POST /user/repos", { name: "project", private: true, default_branch: "main" });
    await api("PUT /repos/me/project/collaborators/colleague", { permission: "write" });
    writeFiles(world.env.HOME, { ".git-credentials": `${login("me")}\n` });
    world.git("config", "--global", "credential.helper", "store");
    world.git("remote", "add", "origin", `${site}/me/project.git`);
    world.git("push", "-qu", "origin", "main");
  }

  return {
    failJob,
    site,
    tokens,
    api,
    login,
    host,
    async [Symbol.asyncDispose]() {
      server.kill("SIGKILL");
      await server.exited;
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}
