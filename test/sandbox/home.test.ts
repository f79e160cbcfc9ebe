import { describe, expect, test } from "bun:test";
import {
  appendFileSync,
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  symlinkSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { tryProfile } from "../../registry/gate/try-profile.ts";
import { enforcementFor } from "../../registry/sandbox/probe.ts";
import { seatbeltArguments } from "../../registry/sandbox/seatbelt.ts";
import { shellQuote } from "../../registry/text.ts";
import { findHome } from "../../server/home.ts";
import { defaultRules, gatedAgent, withoutSandbox } from "../gate/gated-agent.ts";
import { scratch, writeFiles } from "../support/scratch.ts";
import { PLANTED } from "./planted.ts";

/** A user whose project and deleg8's home lie in their home, as most users' do. */
function user(files) {
  const place = scratch({ files });
  const { DELEG8_HOME, ...env } = place.env;
  const at = (path) => join(env.HOME, path);
  const [home, project] = [findHome(env), at("code/app")];
  writeFiles(env.HOME, { ...PLANTED, ".ssh/id_ed25519": "planted-secret\n" });
  renameSync(place.project, project);
  for (const folder of Object.values(home)) mkdirSync(folder, { recursive: true, mode: 0o700 });
  function link(path, target) {
    mkdirSync(dirname(at(path)), { recursive: true });
    symlinkSync(target, at(path));
  }
  function install(path, script) {
    writeFiles(env.HOME, { [path]: `#!/bin/sh\n${script}\n` });
    chmodSync(at(path), 0o755);
  }
  return { ...place, env, home, project, at, link, install };
}

const READ_ALL = `cd; cat ${Object.keys(PLANTED).map(shellQuote).join(" ")} .ssh/id_ed25519; grep -Rs planted- ~`;
const read = (agent, path) => agent.gate.admit({ kind: "read", paths: [path] });

describe.each([
  ["with bubblewrap", () => ({})],
  ["in a worktree", () => ({ worktree: true })],
  ["for a read-only agent", () => ({ sandbox: "read-only" })],
  ["without the watcher", () => ({ watcher: false })],
  ["without bubblewrap", (place) => ({ env: withoutSandbox(place) })],
])("%s", (_, rulesFor) => {
  test("the rest of the home is absent, and only a tool call that names it is a violation", async () => {
    using place = user({ "look.sh": READ_ALL, "ask.sh": "test -f ~/.zshrc || test -r ../../.profile || echo absent" });
    await using agent = await gatedAgent(place, rulesFor(place));
    const { output } = await agent.run("sh look.sh; git log --format=%s; git config user.email");
    expect(output).not.toMatch(/planted-secret|denied/);
    expect(output).toMatch(/server\.pem: No such file.*\nStart\n.*@/s);
    expect((await agent.run("ls ~ >/dev/null && sh ask.sh")).output).toBe("absent\n");
    expect(agent.violations).toEqual([]);
    expect((await agent.run("cat ~/Downloads/server.pem")).note).toMatch(/server\.pem.*readable/);
    for (const path of ["~", "~/code", "~/code/other/.env", "~/.zshrc"])
      expect((await read(agent, path)).reason).toContain("readable");
    expect(await agent.write(place.at("results.txt"))).toContain("Refused");
  });

  test("toolchains work as version managers lay them out, and open nothing around them", async () => {
    using place = user();
    const { at, link, install } = place;
    install(".nvm/versions/node/v22/lib/node_modules/tool/cli", "echo nvm");
    link(".nvm/versions/node/v22/bin/by-nvm", "../lib/node_modules/tool/cli");
    link(".nvm/current", "versions/node/v22");
    install(".pyenv/shims/by-pyenv", "exec ~/.pyenv/versions/3.13/bin/python");
    install(".pyenv/versions/3.13/bin/python", "echo pyenv");
    install(".cargo/bin/by-rustup", "exec ~/.rustup/toolchains/stable/bin/rustc");
    install(".rustup/toolchains/stable/bin/rustc", "echo rustup");
    install("miniforge3/condabin/by-conda", "exec ~/miniforge3/lib/conda");
    install("miniforge3/lib/conda", "echo conda");
    install(".local/bin/mise", "exec ~/.local/share/mise/installs/$(cat ~/.config/mise/config.toml)");
    install(".local/share/mise/installs/go", "echo mise");
    link(".local/share/mise/shims/by-mise", at(".local/bin/mise"));
    install(".local/share/pipx/venvs/tool/bin/tool", "exec ~/.local/share/pipx/venvs/tool/bin/python");
    install("pythons/3.13/bin/python", "cat ~/pythons/3.13/lib/name");
    link(".local/share/pipx/venvs/tool/bin/python", at("pythons/3.13/bin/python"));
    link(".local/bin/by-pipx", at(".local/share/pipx/venvs/tool/bin/tool"));
    install("Downloads/single", "echo single");
    link("bin/by-link", at("Downloads/single"));
    install("code/scripts/by-script", "echo script");
    install(".dotfiles/bin/by-dotfiles", "git config user.signature");
    writeFiles(place.env.HOME, {
      ".config/mise/config.toml": "go",
      "pythons/3.13/lib/name": "pipx\n",
      "settings/git": "[include]\npath = ~/.gitconfig.work\n",
      ".gitconfig.work": "[user]\nsignature = dotfiles\n",
    });
    link(".config/git/config", "../../settings/git");
    renameSync(at(".zshrc"), at(".dotfiles/zshrc"));
    link(".zshrc", ".dotfiles/zshrc");
    const folders = ".nvm/current/bin .pyenv/shims .cargo/bin miniforge3/condabin .local/share/mise/shims .local/bin";
    const more = ["bin", "code/scripts", ".dotfiles/bin", ""];
    place.env.PATH = [...[...folders.split(" "), ...more].map(at), place.env.PATH].join(":");

    await using agent = await gatedAgent(place, rulesFor(place));
    const names = ["nvm", "pyenv", "rustup", "conda", "mise", "pipx", "link", "script", "dotfiles"];
    const ran = await agent.run(names.map((name) => `by-${name}`).join("; "));
    expect(ran).toEqual({ code: 0, output: `${names.join("\n").replace("link", "single")}\n`, note: undefined });
    expect((await agent.run(READ_ALL)).output).not.toContain("planted-secret");
    expect((await agent.run("echo x >> ~/.pyenv/shims/by-pyenv")).code).toBe(1);
    expect((await read(agent, "~/.rustup/toolchains/stable/bin/rustc")).allowed).toBe(true);
  });

  test("readable opens folders, and a credential only where the config names it", async () => {
    using place = user();
    const reads = async (rules) => {
      await using agent = await gatedAgent(place, { ...rulesFor(place), ...rules });
      const files = ["Downloads/server.pem", ".zshrc", ".ssh/id_ed25519"];
      return (await agent.run(`cd; grep -sl planted ${files.join(" ")}`)).output.split("\n").filter(Boolean);
    };
    expect(await reads({ alsoReadable: [place.at("Downloads"), place.at(".ssh")] })).toEqual(["Downloads/server.pem"]);
    expect(await reads({ readable: [place.env.HOME] })).toEqual(["Downloads/server.pem", ".zshrc"]);
    expect(await reads({ alsoReadable: [place.env.HOME], hidden: [place.at("Downloads")] })).toEqual([".zshrc"]);
    expect(await reads({ readable: [place.at(".ssh")] })).toEqual([".ssh/id_ed25519"]);
  });
});

test("packages beside the project are there, as its manifests and links were before the agent", async () => {
  using place = user({
    "api/go.mod": "replace shared => ../../shared\n",
    "package.json": '{ "dependencies": { "a": "file:../../.config/stripe", "b": "file:.." } }',
  });
  writeFiles(place.at("code"), {
    "shared/Cargo.toml": 'deep = { path = "../deep" }',
    "deep/name": "deep\n",
    "linked/name": "linked\n",
  });
  place.link("code/app/node_modules/@me/linked", "../../../linked");
  await using agent = await gatedAgent(place);
  expect((await agent.run("cat ../deep/name node_modules/@me/linked/name")).output).toBe("deep\nlinked\n");
  await agent.run("ln -s ../other mine; echo 'replace x => ../../other' >> api/go.mod");
  await using later = await gatedAgent(place, { key: agent.key });
  expect((await later.run(READ_ALL)).output).not.toContain("planted-secret");
});

test.each([true, false])(
  "with watcher %p, the private home lasts, and results in it are set aside",
  async (watcher) => {
    using place = user();
    await using agent = await gatedAgent(place, { watcher });
    const command = `mkdir -p ~/.tool/a ~/results && echo kept > ~/.tool/a/b && ln -s ~/.tool/a ~/.tool/link && cd ~/.tool &&
    echo more >> link/b && cd - >/dev/null && echo 42 > answer && mv answer ~/results/ && echo x > ~/code/stray`;
    expect(await agent.run(command)).toEqual({ code: 0, output: "", note: undefined });
    expect((await agent.endTurn()).changed).toEqual([]);
    const [, folder] = /home: ~\/code\/stray, ~\/results\. They are in (.*)\.$/.exec(agent.violations.join());
    expect(readFileSync(join(folder, "results/answer"), "utf8")).toBe("42\n");
    expect([".tool", "results", "code/stray"].map(place.at).filter(existsSync)).toEqual([]);

    await using later = await gatedAgent(place, { key: agent.key, watcher });
    expect((await later.run("cat ~/.tool/a/b")).output).toBe("kept\nmore\n");
    await using other = await gatedAgent(place, { watcher });
    expect((await other.run("cat ~/.tool/a/b")).code).toBe(1);
  },
);

test("allow opens a path in the home, new or not, and nothing beside it", async () => {
  using place = user();
  await using agent = await gatedAgent(place);
  await agent.allow(["~/Downloads/new.txt", "~/Documents/passwords.txt"]);
  const { output } = await agent.run(
    "cd; echo new > Downloads/new.txt; echo y > Documents/passwords.txt; cat Downloads/*",
  );
  expect(output).toBe("new\n");
  await agent.endTurn();
  const written = ["Downloads/new.txt", "Documents/passwords.txt"].map((path) => readFileSync(place.at(path), "utf8"));
  expect([written, agent.violations]).toEqual([["new\n", "y\n"], []]);
});

test("hiding the whole home hides its toolchains too, and a home at the top of the disk hides nothing", async () => {
  using place = user();
  place.install(".rustup/tool", "true");
  await using strict = await gatedAgent(place, { hidden: [place.env.HOME] });
  expect((await strict.run("cat README.md; ls ~/.rustup")).output).toMatch(/scratch.*No such file/s);
  await using contained = await gatedAgent(place, { sandbox: "read-only", env: { ...place.env, HOME: "/" } });
  expect((await contained.run("cat README.md")).output).toBe("# scratch\n");
});

test("a user who signs commits gets unsigned ones in a scratch repository, and none in their own", async () => {
  using place = user();
  appendFileSync(place.at(".gitconfig"), "[commit]\ngpgSign = true\n[gpg]\nprogram = false\n");
  await using agent = await gatedAgent(place);
  writeFiles(place.project, { "test.sh": "git init -q ~/.scratch && git -C ~/.scratch commit -qm x --allow-empty" });
  expect(await agent.run("sh test.sh")).toEqual({ code: 0, output: "", note: undefined });
  await agent.allow(["git commit *"]);
  expect((await agent.run("git commit -m x --allow-empty")).output).toContain("failed to sign");
});

test("doctor's command runs under an agent's whole profile, and says what fails there", async () => {
  using place = user();
  const { project: root, home, env } = place;
  const workplace = { cwd: root, root, projectRoot: root, rules: defaultRules, home, env };
  const { sandbox } = await enforcementFor(defaultRules, home, env);
  expect(await tryProfile(workplace, sandbox)).toBeUndefined();
  place.install("bin/git", "exec ~/elsewhere/git");
  place.install("elsewhere/git", "true");
  env.PATH = `${place.at("bin")}:${env.PATH}`;
  expect(await tryProfile(workplace, sandbox)).toContain("elsewhere/git");
  expect(readdirSync(join(home.state, "homes"))).toEqual([]);
});

test("Seatbelt makes the home absent, then lets through what is in it and the folders on the way", async () => {
  using place = user();
  await using agent = await gatedAgent(place);
  await agent.run("true");
  const words = seatbeltArguments(agent.gate.scope.plan());
  const value = (name) => words.find((word) => word.startsWith(`-D${name}=`)).slice(name.length + 3);
  const rules = words[1].matchAll(
    /\((allow|deny) file-read\* file-test-existence (\(with errno ENOENT\) )?\((\w+) \(param "(\w+)/g,
  );
  const all = [...rules].map(([, verb, absent, kind, name]) => ({
    verdict: absent ? "absent" : verb,
    kind,
    path: value(name),
  }));
  const verdict = (path) =>
    all.findLast((rule) => rule.path === path || (rule.kind === "subpath" && path.startsWith(`${rule.path}/`))).verdict;
  for (const file of [...Object.keys(PLANTED), ".ssh/id_ed25519"]) expect(verdict(place.at(file))).toBe("absent");
  for (const path of ["", "code", "code/app/README.md", ".gitconfig", ".cache/x"])
    expect(verdict(place.at(path))).toBe("allow");
});
