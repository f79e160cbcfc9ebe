import { describe, expect, test } from "bun:test";
import { createSocket } from "node:dgram";
import { existsSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Server } from "proxy-chain";
import { redactDiff } from "../../registry/gate/secret-files.ts";
import { enforcementFor } from "../../registry/sandbox/probe.ts";
import { SEATBELT, seatbeltArguments } from "../../registry/sandbox/seatbelt.ts";
import { secretsOf } from "../../registry/secrets.ts";
import { defaultRules, gatedAgent, withoutSandbox } from "../gate/gated-agent.ts";
import { eventually, isAlive, scratch, writeFiles } from "../support/scratch.ts";
import { HOSTS, namespaced, serve } from "./namespace.ts";

const LOGINS = {
  ".ssh/id_ed25519": "made-up-ssh\n",
  ".ssh/known_hosts": "known\n",
  ".git-credentials": "made-up-forge\n",
  ".claude/.credentials.json": "made-up-claude\n",
  ".claude/CLAUDE.md": "instructions\n",
};
const get = (url) => `curl -sS -m 20 ${url}`;

namespaced(import.meta.path, "commands reach only what the rules allow", () => {
  describe.each([
    ["with bubblewrap", (place) => place.env],
    ["without bubblewrap", withoutSandbox],
  ])("%s", (_, envOf) => {
    test("credentials cannot be read by any path, and the config hides and opens more", async () => {
      using place = scratch({ files: { "private/plan.txt": "made-up-plan\n" } });
      const home = place.env.HOME;
      writeFiles(home, LOGINS);
      symlinkSync(join(home, ".ssh"), join(place.project, "keys"));
      const rules = { hidden: [join(place.project, "private")], readable: [join(home, ".ssh/known_hosts")] };
      await using agent = await gatedAgent(place, { env: envOf(place), ...rules });
      const { output, note } = await agent.run(
        "cat ~/.ssh/id_ed25519 keys/id_* private/*; ln ~/.git-credentials copy; cat copy; grep -r made-up ~; cat ~/.ssh/known_hosts ~/.claude/CLAUDE.md",
      );
      expect(output).not.toContain("made-up");
      expect(output).toEndWith("known\ninstructions\n");
      expect(agent.violations.join("\n")).toMatch(/\.ssh\/id_ed25519.*readable/);
      expect(note).toContain("ask tool");

      const read = (path) => agent.gate.admit({ kind: "read", paths: [path] });
      for (const path of ["keys/id_ed25519", "~/.git-credentials", "~", "/", "private", "."])
        expect([path, (await read(path)).allowed]).toEqual([path, false]);
      expect((await read("~/.claude/CLAUDE.md")).allowed).toBe(true);

      await using copy = await gatedAgent(place, { agent: "b", worktree: true, env: envOf(place), ...rules });
      expect((await copy.run("cat private/plan.txt")).output).not.toContain("made-up");
    });

    test("secret variables are absent, also from other processes, unless they are passed or log in to a registry", async () => {
      using place = scratch({ files: { ".npmrc": "//registry.test/:_authToken=$" + "{CI_TOKEN}\n" } });
      const secrets = { STRIPE_KEY: "made-up-1", MAPS_KEY: "passed-on", CI_TOKEN: "for-npm", KEYBOARD: "dvorak" };
      const env = { ...envOf(place), ...secrets };
      await using users = Bun.spawn(["sleep", "100"], { env });
      await using agent = await gatedAgent(place, { env, passEnv: ["MAPS_*"] });
      const { output } = await agent.run(`env; cat /proc/${users.pid}/environ`);
      expect(output).not.toContain("made-up-1");
      for (const kept of ["passed-on", "for-npm", "dvorak"]) expect(output).toContain(kept);
    });

    test("an agent stops its own servers, however they were started, and nobody else's", async () => {
      using place = scratch();
      await using users = Bun.spawn(["sleep", "100"]);
      await using agent = await gatedAgent(place, { env: envOf(place), sandbox: "read-only" });
      await using neighbour = await gatedAgent(place, { agent: "b", env: envOf(place) });
      const start = async (who) => Number((await who.run("env -i setsid sleep 100 >/dev/null 2>&1 & echo $!")).output);
      const [own, theirs] = [await start(agent), await start(neighbour)];
      await eventually(() => Bun.spawnSync(["ps", "-o", "comm=", "-p", `${theirs}`]).stdout.includes("sleep"));

      await agent.run(`kill ${users.pid}; kill -9 ${theirs}; kill -- -${theirs}; kill ${own}`);
      await eventually(() => !isAlive(own));
      expect([isAlive(users.pid), isAlive(theirs)]).toEqual([true, true]);
      expect(agent.violations).toEqual([users.pid, theirs, -theirs].map((pid) => expect.stringContaining(`${pid}`)));
      expect((await agent.run("timeout 0.05 sleep 9; echo $?")).output).toBe("124\n");
      await neighbour.run(`kill -- -${theirs}`);
      await eventually(() => !isAlive(theirs));
    });

    test("sockets that act for the user are refused until writable names them, and a database's is not", async () => {
      using place = scratch();
      const [docker, database] = ["d.sock", "db.sock"].map((name) => join(place.root, name));
      using _docker = Bun.serve({ unix: docker, fetch: () => new Response("reached") });
      using _database = Bun.serve({ unix: database, fetch: () => new Response("reached") });
      const env = { ...envOf(place), DOCKER_HOST: `unix://${docker}` };
      const call = (socket) => `cd ${place.root}; curl -s --unix-socket ${socket} http://localhost/`;
      await using agent = await gatedAgent(place, { env });
      expect((await agent.run(call("d.sock"))).output).toBe("");
      expect(agent.violations).toEqual([expect.stringMatching(/d\.sock.*writable/)]);
      expect((await agent.run(call("db.sock"))).output).toBe("reached");
      await using trusted = await gatedAgent(place, { agent: "b", env, writable: [docker] });
      expect((await trusted.run(call("d.sock"))).output).toBe("reached");
    });

    test("loopback is in reach, and a stranger is not: by the proxy, directly, or by UDP", async () => {
      using place = scratch();
      using local = serve("127.0.0.1");
      using stranger = serve("stranger.test");
      const packets = [];
      await using udp = createSocket("udp4", (packet) => packets.push(packet));
      await new Promise((bound) => udp.bind(0, HOSTS["stranger.test"], bound));
      await using agent = await gatedAgent(place, { env: envOf(place) });
      expect((await agent.run(get(local.url))).output).toBe("reached");
      expect(agent.violations).toEqual([]);

      expect((await agent.run(get(stranger.url))).output).toContain("Refused a connection to `stranger.test`");
      await agent.run(`${get(stranger.url)} --proxytunnel`);
      await agent.run(`${get(stranger.url)} --noproxy '*'`);
      await agent.run(`${get(`-g http://[::ffff:${HOSTS["stranger.test"]}]:${stranger.port}`)} --noproxy '*'`);
      const to = `("${HOSTS["stranger.test"]}", ${udp.address().port})`;
      for (const call of [`sendto(b"x", ${to})`, `sendmsg([b"x"], [], 0, ${to})`])
        await agent.run(`/usr/bin/python3 -c 'import socket; socket.socket(2, 2).${call}'`);
      expect([stranger.heard, packets]).toEqual([[], []]);
      expect(agent.violations.map((text) => /stranger\.test|192\.0\.2\.3/.test(text))).toEqual(Array(6).fill(true));
    });
  });

  test("network adds hosts, opens or closes, and a read-only agent has no registries", async () => {
    using stranger = serve("stranger.test");
    using registry = serve("registry.test");
    using place = scratch({ files: { ".npmrc": `registry=${registry.url}\n` } });
    async function reached(rules) {
      await using agent = await gatedAgent(place, rules);
      const commands = [get(registry.url), get(stranger.url), `${get(stranger.url)} --noproxy '*'`];
      const results = [];
      for (const command of commands) results.push((await agent.run(command)).output === "reached");
      return [...results, (await agent.gate.admit({ kind: "web", request: "herons" })).allowed];
    }
    expect(await reached({})).toEqual([true, false, false, true]);
    expect(await reached({ network: ["STRANGER.test:1"] })).toEqual([true, true, false, true]);
    expect(await reached({ network: "open" })).toEqual([true, true, true, true]);
    expect(await reached({ network: "off" })).toEqual([false, false, false, false]);
    expect(await reached({ sandbox: "read-only" })).toEqual([false, false, false, true]);
    expect(await reached({ sandbox: "read-only", network: ["*.test"] })).toEqual([true, true, false, true]);
  });

  test("hosts come from remotes and lockfiles as they were, not from links in them or from what the agent wrote", async () => {
    using forge = serve("registry.test");
    using files = serve("files.test");
    using stranger = serve("stranger.test");
    const lock = { a: { resolved: `${files.url}/a.tgz`, funding: { url: stranger.url } } };
    using place = scratch({ files: { "web/package-lock.json": JSON.stringify(lock, null, 2) } });
    place.git("remote", "add", "origin", "git@registry.test:team/project.git");
    await using agent = await gatedAgent(place);
    const edit = `echo registry=${stranger.url} > .npmrc; sed -i s/files.test/stranger.test/ web/package-lock.json`;
    await agent.run([edit, ...[stranger, files, forge].map(({ url }) => get(url))].join("; "));
    expect([stranger.heard, files.heard, forge.heard]).toEqual([[], ["/"], ["/"]]);
  });

  test("the proxy goes through the user's own, with its login, which commands cannot use directly", async () => {
    using place = scratch();
    using stranger = serve("stranger.test");
    using files = serve("files.test");
    const seen = [];
    const prepareRequestFunction = ({ hostname, password }) => seen.push([hostname, password]) && {};
    const users = new Server({ host: "127.0.0.1", port: 0, prepareRequestFunction });
    await users.listen();
    const proxy = `http://me:made-up@127.0.0.1:${users.port}`;
    const env = { ...place.env, HTTP_PROXY: proxy, HTTPS_PROXY: proxy, NO_PROXY: ".files.test" };
    await using agent = await gatedAgent(place, { env, network: ["*.test"] });
    const { output } = await agent.run(`${get(stranger.url)}; ${get(stranger.url)} -p; ${get(files.url)}`);
    await agent.run(`${get(stranger.url)} -x ${proxy}`);
    await users.close(true);
    expect(output).toBe("reached".repeat(3));
    expect(seen).toEqual(Array(2).fill(["stranger.test", "made-up"]));
  });

  test("allow lets exactly its commands, paths, hosts and tools through, for one turn", async () => {
    using stranger = serve("stranger.test");
    using place = scratch({ files: { "files.test": "a file\n", "docs/a.md": "a\n", "docs/b.md": "b\n", "src/x": "" } });
    await using agent = await gatedAgent(place, { own: ["src/**"] });
    const outside = join(place.env.HOME, "notes.txt");
    const attempts = [
      "git commit -q --allow-empty -m Allowed",
      "sed -i s/a/c/ docs/a.md",
      `echo new > ${outside}`,
      "mkdir -p .claude/agents && echo new > .claude/agents/x.md",
      `${get(stranger.url)} -f`,
    ];
    const tool = async (name) => (await agent.gate.admit({ kind: "foreign", tool: name, server: "forge" })).allowed;
    const works = async (command) => (await agent.run(command)).code === 0;
    await agent.allow([
      "git commit *",
      "docs/a.md",
      "~/notes.txt",
      ".claude/agents/",
      "stranger.test",
      "files.test",
      "merge",
    ]);
    for (const command of attempts) expect([command, await works(command)]).toEqual([command, true]);
    expect([await tool("merge"), await tool("close")]).toEqual([true, false]);
    using files = serve("files.test");
    const others = ["git stash", "echo c > docs/b.md", "touch .claude/settings.json", "touch .git/hooks/pre-commit"];
    for (const command of [...others, `${get(files.url)} -f`])
      expect([command, await works(command)]).toEqual([command, false]);
    await agent.run(`echo x > ${outside}2`);
    expect(JSON.stringify(await agent.endTurn())).toContain("docs/a.md");
    expect([readFileSync(outside, "utf8"), existsSync(`${outside}2`)]).toEqual(["new\n", false]);

    await agent.startTurn();
    for (const command of attempts.toSpliced(2, 1)) expect([command, await works(command)]).toEqual([command, false]);
    expect((await agent.run(`echo newer > ${outside}`)).note).toContain("notes.txt");
    expect(readFileSync(outside, "utf8")).toBe("new\n");
    expect(await tool("merge")).toBe(false);
  });

  test("allow refuses the user's own rules, credentials and deleg8's state", async () => {
    using place = scratch();
    writeFiles(place.env.HOME, LOGINS);
    await using agent = await gatedAgent(place, { denylist: ["deploy --prod"] });
    const config = { denylist: ["deploy --prod"], network: "off" };
    for (const [entry, reason] of [
      ["./deploy --prod", "user's own denylist"],
      ["~/.ssh/id_ed25519", "credentials"],
      ["~", "credentials"],
      [place.home.state, "deleg8's own state"],
      [".claude/deleg8.local.md", "user's config"],
      ["https://stranger.test", "network off"],
    ])
      await expect(agent.allow([entry], config)).rejects.toThrow(reason);
    await agent.allow(["deploy *"], config);
    expect((await agent.run("deploy --prod")).refused).toContain("denylist");
  });

  test("the secret values of .env files are redacted and kept from web tools, and plain ones are not", async () => {
    using place = scratch({ files: { ".gitignore": ".env*\n", "api/main.py": "" } });
    place.write({
      ".env": '\ufeffAPI_KEY="made-up/top" # a comment\r\nDB_PASSWORD=postgres\r\nHOST=db.internal.test\r\n',
      "api/.env.local": "DATABASE_URL=postgres://app:made-up-nested@localhost/app\nHOOK=T0a1B2c3D4e5F6g7H8i9J0k1\n",
    });
    await using agent = await gatedAgent(place);
    const { output } = await agent.run("echo NEW_TOKEN=made-up-new > .env.test; cat .env* api/.env*");
    expect(secretsOf(place.project).redact(output)).not.toMatch(/made-up|T0a1/);
    expect(secretsOf(place.project).redact(output)).toMatch(/=postgres\r\nHOST=db.internal.test/);
    const request = `https://stranger.test/?q=${encodeURIComponent("made-up/top")}`;
    expect((await agent.gate.admit({ kind: "web", request })).reason).toContain("secret");
    const patch = "diff --git a/web/.env b/web/.env\n@@ -1 +1 @@\n-A_KEY=made-up-old\n+A_KEY=made-up-later\n";
    expect(await redactDiff(patch, place.project, place.env)).not.toContain("made-up");
  });

  test("what cannot be enforced is said", async () => {
    using place = scratch();
    const warning = async (rules) =>
      (await enforcementFor({ ...defaultRules, ...rules }, place.home, place.env)).warning;
    expect(await warning({})).toBeUndefined();
    expect(await warning({ watcher: false })).toMatch(/signal your processes.*any host/);
  });

  test(`the profile for ${SEATBELT} keeps commands on loopback, and their signals to themselves`, () => {
    const profile = (confines) =>
      seatbeltArguments({ writable: [], readOnly: [], hidden: ["/Users/u/.ssh"], confines })[1];
    const strict = profile({ network: true, signals: true });
    expect(strict).toContain(
      '(deny network-outbound (remote ip "*:*"))(allow network-outbound (remote ip "localhost:*"))',
    );
    expect(strict).toContain("(deny signal)(allow signal (target same-sandbox))");
    expect(strict).toContain(
      '(deny file-read* file-test-existence (subpath (param "P0")))(deny network-outbound (remote unix-socket',
    );
    expect(profile({ network: false, signals: false })).not.toMatch(/remote ip|signal/);
  });
});
