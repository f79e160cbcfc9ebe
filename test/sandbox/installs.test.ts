import { afterAll, expect, test } from "bun:test";
import { homedir } from "node:os";
import { join } from "node:path";
import { secretsOf } from "../../registry/secrets.ts";
import { gatedAgent } from "../gate/gated-agent.ts";
import { scratch, writeFiles } from "../support/scratch.ts";
import { namespaced } from "./namespace.ts";
import { PASSWORD, startRegistry } from "./registry.ts";

namespaced(import.meta.path, "package managers install from a private registry", () => {
  const keeper = scratch();
  const registry = startRegistry(keeper.root);
  const { url } = registry;
  afterAll(() => {
    for (const thing of [registry, keeper]) thing[Symbol.dispose]();
  });

  const RUSTUP_HOME = process.env.RUSTUP_HOME ?? join(homedir(), ".rustup");
  // A version manager's stand-in for it would write to its own folder after an install.
  const python = Bun.spawnSync(["python3", "-c", "import sys; print(sys.executable)"]).stdout.toString().trim();
  const node = { "package.json": '{ "dependencies": { "heron": "1.0.0" } }' };
  const netrc = `machine registry.test login me password ${PASSWORD}\nmachine forge.test login me password for-the-forge\n`;
  // Only an npm registry is asked where its files lie. The others need that host in `network`.
  const cases = {
    npm: {
      home: { ".npmrc": registry.npmrc(PASSWORD) },
      files: { "package.json": "{}" },
      command: "npm install heron",
    },
    pnpm: {
      home: { ".npmrc": registry.npmrc("$" + "{NPM_TOKEN}") },
      files: node,
      env: { NPM_TOKEN: PASSWORD },
      command: "pnpm install",
    },
    bun: {
      files: { ...node, ".npmrc": registry.npmrc("$" + "{NPM_TOKEN}") },
      env: { NPM_TOKEN: PASSWORD },
      command: "bun install",
    },
    pip: {
      home: { ".config/pip/pip.conf": `[global]\nindex-url = ${url}/python/\n`, ".netrc": netrc },
      network: ["files.test"],
      command: `${python} -m pip install --target .venv heron==1.0.0`,
    },
    uv: {
      files: { "pyproject.toml": '[project]\nname = "app"\nversion = "0"\ndependencies = ["heron"]\n' },
      env: { UV_DEFAULT_INDEX: `${url.replace("//", `//me:${PASSWORD}@`)}/python/` },
      network: ["files.test"],
      command: "uv sync",
    },
    cargo: {
      home: {
        ".cargo/config.toml": `[registries.work]\nindex = "sparse+${url}/cargo/"\ncredential-provider = "cargo:token"\n`,
        ".cargo/credentials.toml": `[registries.work]\ntoken = "${PASSWORD}"\n`,
      },
      files: {
        "Cargo.toml": '[package]\nname = "app"\n[dependencies]\nheron = { version = "1", registry = "work" }\n',
        "src/lib.rs": "",
      },
      network: ["files.test"],
      command: "cargo fetch",
    },
    go: {
      // Some versions of Go look for the port too.
      home: {
        ".netrc": netrc + netrc.replace("registry.test", new URL(url).host),
        ".config/go/env": `GOPROXY=${url}/go\nGOSUMDB=off\nGOFLAGS=-modcacherw\n`,
      },
      files: { "go.mod": "module app\nrequire example.test/heron v1.0.0\n" },
      network: ["files.test"],
      command: "go mod download",
    },
  };

  test.each(Object.keys(cases))("%s, whose files come from a second host", async (name) => {
    const { home = {}, files, env, network, command } = cases[name];
    using place = scratch({ files: { ".gitignore": "node_modules\n.venv\n", ...files } });
    writeFiles(place.env.HOME, home);
    await using agent = await gatedAgent(place, {
      env: { ...place.env, ...registry.env, RUSTUP_HOME, ...env },
      network,
    });
    registry.files.heard.length = 0;
    const { code, output } = await agent.run(command);
    expect([code, agent.violations], output).toEqual([0, []]);
    expect(registry.files.heard).not.toBeEmpty();

    const logins = (await agent.run('cat ~/.npmrc ~/.netrc "$NETRC" ~/.cargo/credentials.toml')).output;
    expect(logins).not.toContain("for-the-forge");
    if (name !== "uv" && !env?.NPM_TOKEN) expect(secretsOf(place.project).redact(logins)).toContain("[redacted ");
  });
});
