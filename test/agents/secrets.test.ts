import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { secretsInEnv } from "../../registry/secret-values.ts";
import { shell, write } from "../support/model/server.ts";
import { scratch } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";

const REAL = "sk-madeup-7Hq2x9Lm4Rt8";
const COMMITTED = "fixture-key-0001";
const world = sharedWorld({
  files: { ".gitignore": ".env\n*.local.*\n", "src/settings.js": `export const key = "${COMMITTED}";\n` },
});
const ENV_FILE = `DYNAMO_SORT_KEY=created_at\nSIGNING_SECRET=${COMMITTED}\nSTRIPE_API_KEY=${REAL}\n`;
const diffOf = async (name) => (await world.cli(["output", name, "--format", "diff"])).stdout;
const applies = (patch) =>
  Bun.spawnSync(["git", "apply", "--check"], { cwd: world.project, stdin: Buffer.from(patch) }).success;
const answerWith = (value, options) =>
  world.spawn("a", world.script(JSON.stringify({ value })), {
    result_schema: { type: "object", properties: { value: { const: value } } },
    ...options,
  });

test.each([
  ["DYNAMO_SORT_KEY", "created_at", false],
  ["PARTITION_KEY", "lastModifiedAt", false],
  ["TOKEN_GRANT", "client_credentials", false],
  ["MAX_TOKENS", "100000000", false],
  ["POSTGRES_PASSWORD", "postgres", false],
  ["DATABASE_URL", "postgres://app:postgres@localhost/app", false],
  ["POSTGRES_PASSWORD", "correct_horse", true],
  ["ADMIN_PASSWORD", "12345678", true],
  ["OPENAI_KEY", "sk-made-up-key", true],
  ["DATABASE_URL", "postgres://app:hunter22@db.example/app", true],
])("whether %s=%s is a secret: %p", (name, value, isSecret) => {
  expect(secretsInEnv({ [name]: value }).length > 0).toBe(isSecret);
});

test.each(["created_at", COMMITTED])(
  "%s, though .env gives it a secret name, stays in data and diffs",
  async (value) => {
    world.write({ ".env": ENV_FILE });
    const answered = await answerWith(value, { worktree: true });
    expect(answered).toMatchObject({ outcome: "completed", data: { value } });
    expect(answered.redacted).toBeUndefined();

    await world.send("a", world.script(write("src/order.js", `${value}\n`), JSON.stringify({ value })));
    const patch = await diffOf("a");
    expect(patch).toContain(`\n+${value}\n`);
    expect(applies(patch)).toBe(true);
  },
);

test("data and a diff that lose a real secret say so, and that diff does not apply", async () => {
  world.write({ ".env": ENV_FILE });
  const answered = await answerWith(REAL, { worktree: true });
  expect(answered).toMatchObject({
    outcome: "completed",
    data: { value: "[redacted STRIPE_API_KEY]" },
    redacted: true,
  });

  const commit = shell(`echo ${REAL} > src/pay.js; echo fine > src/z.js; git add -A; git commit -qm Pay`);
  await world.send("a", world.script(commit, JSON.stringify({ value: REAL })));
  const page = await world.call("output", { agent_id: "a", format: "diff" });
  expect(page).toMatchObject({ redacted: true, note: expect.stringContaining("does not apply") });
  expect(page.diff).not.toContain(REAL);
  expect(applies(page.diff)).toBe(false);
  expect((await world.cli(["output", "a", "--format", "diff"])).stderr).toContain("does not apply");
});

test("one project's secret is plain text in another", async () => {
  world.write({ ".env": ENV_FILE });
  expect((await world.spawn("a", world.script(REAL))).text).toBe("[redacted STRIPE_API_KEY]");
  using other = scratch();
  const { call } = await world.connect({ cwd: other.project });
  expect((await call("spawn", { agent_id: "b", initial_prompt: world.script(REAL) })).text).toBe(REAL);
});

test("secrets in a project's settings, key files and remotes reach neither results nor the store", async () => {
  using place = scratch({ files: { ".gitignore": "*.local.*\n" } });
  const files = {
    ".mcp.json": JSON.stringify({ mcpServers: { a: { headers: { Authorization: "Bearer planted-1a" } } } }),
    ".claude/settings.local.json": '\ufeff{"env": {\r\n"SLACK_TOKEN": "planted-2b"}}',
    "infra/prod.tfvars": 'db_password = "planted-3c"\n',
    "certs/server.pem": "-----BEGIN EC PRIVATE KEY-----\nplanted+4dMHcCAQEEIB\n-----END EC PRIVATE KEY-----\n",
    "anything.local.yml": "api_key: planted-5e\n",
  };
  place.write(files);
  place.git("remote", "add", "origin", "https://user:planted-6f@forge.example/a/b.git");
  place.git("remote", "add", "other", "https://planted-7g0123456789abc@forge.example/a/b.git");
  const { call } = await world.connect({ cwd: place.project });
  const read = shell(`cat ${Object.keys(files).join(" ")}; git remote -v`);
  await call("spawn", { agent_id: "reader", initial_prompt: world.script(read) });

  expect(world.seen().text.match(/planted.\d/g).length).toBeGreaterThanOrEqual(7);
  expect(JSON.stringify(await call("output", { agent_id: "reader", format: "raw" }))).not.toContain("planted");
  const stored = [...new Bun.Glob("*.{db,sqlite}*").scanSync(world.home.state)];
  expect(stored).not.toBeEmpty();
  for (const name of stored) expect(readFileSync(join(world.home.state, name), "latin1")).not.toContain("planted");
});
