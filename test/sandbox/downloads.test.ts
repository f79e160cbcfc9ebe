import { expect, test } from "bun:test";
import { symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { gatedAgent } from "../gate/gated-agent.ts";
import { scratch, writeFiles } from "../support/scratch.ts";
import { namespaced } from "./namespace.ts";

/** Stands in for the user's own proxy. It answers for every host, and connects to none. */
async function startUpstream() {
  const server = createServer((_, response) => response.end("reached"));
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  const url = `http://127.0.0.1:${server.address().port}`;
  return { env: { http_proxy: url, https_proxy: url }, [Symbol.dispose]: () => server.close() };
}

async function reachable(agent, hosts) {
  const { output } = await agent.run(
    `for host in ${hosts.join(" ")}; do curl -sf http://$host/ && echo " $host"; done`,
  );
  return [...output.matchAll(/^reached (\S+)$/gm)].map(([, host]) => host);
}

namespaced(import.meta.path, "ordinary downloads need no config", () => {
  const PUBLIC = {
    "./gradlew": ["services.gradle.org", "github.com", "release-assets.githubusercontent.com"],
    "Gradle's plugins": ["plugins.gradle.org", "plugins-artifacts.gradle.org", "repo.maven.apache.org"],
    Bundler: ["index.rubygems.org", "rubygems.org"],
    Composer: ["repo.packagist.org", "api.github.com", "codeload.github.com"],
    others: ["repo.yarnpkg.com", "cdn.playwright.dev", "binaries.prisma.sh", "static.rust-lang.org", "nodejs.org"],
  };

  test("the public ecosystems' hosts are open, but not to a read-only agent, and get no login from .netrc", async () => {
    using place = scratch();
    using upstream = await startUpstream();
    writeFiles(place.env.HOME, { ".netrc": "machine github.com login me password for-the-forge\n" });
    const [env, hosts] = [{ ...place.env, ...upstream.env }, Object.values(PUBLIC).flat()];
    await using agent = await gatedAgent(place, { env });
    expect(await reachable(agent, [...hosts, "gist.github.com", "notrubygems.org"])).toEqual(hosts);
    expect((await agent.run('cat ~/.netrc "$NETRC"')).output).not.toContain("for-the-forge");
    await using reader = await gatedAgent(place, { agent: "b", env, sandbox: "read-only" });
    expect(await reachable(reader, hosts)).toEqual([]);
  });

  test("repositories and mirrors in the project's and the user's settings are open, and other links there are not", async () => {
    using place = scratch({
      files: {
        "pom.xml": `<url>https://link.test</url><repositories><repository>\r\n<url>https://pom.test/m2</url></repository></repositories>`,
        "app/build.gradle": `repositories { maven { credentials { username "u" }\n url 'https://groovy.test' } }\npom { url 'https://link.test' }`,
        "settings.gradle.kts": 'repositories { maven("https://kotlin.test/m2") }',
        "build.sbt": 'resolvers += "Work" at "https://sbt.test"\nhomepage := Some(url("https://link.test"))',
        "composer.json": JSON.stringify({
          repositories: [{ type: "composer", url: "https://php.test" }],
          funding: [{ type: "custom", url: "https://link.test" }],
        }),
      },
    });
    using upstream = await startUpstream();
    writeFiles(place.env.HOME, {
      ".bundle/config": 'BUNDLE_MIRROR__ALL: "https://gems.test"\n',
      ".gradle/init.gradle": "allprojects { repositories { maven { url 'https://init.test' } } }",
    });
    const env = { ...place.env, ...upstream.env, RUSTUP_DIST_SERVER: "https://rust.test", DOCS: "https://link.test" };
    await using agent = await gatedAgent(place, { env });
    const hosts = ["pom", "groovy", "kotlin", "sbt", "php", "gems", "init", "rust"].map((name) => `${name}.test`);
    expect(await reachable(agent, [...hosts, "link.test"])).toEqual(hosts);
  });

  test("npm's default registry is open where npm is not installed", async () => {
    using place = scratch();
    using upstream = await startUpstream();
    const { host } = new URL(await Bun.$`npm config get registry`.cwd("/").env(place.env).text());
    for (const name of ["bash", "curl", "git", "bwrap", "sh"]) symlinkSync(Bun.which(name), join(place.root, name));
    await using agent = await gatedAgent(place, { env: { ...place.env, ...upstream.env, PATH: place.root } });
    expect(await reachable(agent, [host])).toEqual([host]);
  });
});
