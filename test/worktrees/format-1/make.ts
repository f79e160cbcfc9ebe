import { execFileSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

// `bun make.ts CHECKOUT` has a checkout of release 0.1.0 make state.tar.gz: its real daemon and omp, killed in mid-turn.
const support = join(resolve(process.argv[2]), "test/support");
const { startWorld } = await import(join(support, "world.ts"));
const { eventually } = await import(join(support, "scratch.ts"));
const { shell, write } = await import(join(support, "model/server.ts"));

const text = Array.from({ length: 20 }, (_, index) => `line ${index}\n`).join("");
const files = { text, draft: "committed\n", lock: "0\n", ".gitignore": ".env\nplan.md\n" };
const config = { worktree_setup: "echo generated > made; echo 1 >> lock" };
const world = await startWorld({ files, config, under: "/tmp/deleg8-format-1" });
world.write({ draft: "uncommitted\n", ".env": "A=1\n" });
const { call, close } = await world.connect();
const spawn = (agent_id, options, ...steps) =>
  call("spawn", { agent_id, initial_prompt: world.model.script(...steps), ...options });
const send = (agent_id, ...steps) => call("send", { agent_id, message: world.model.script(...steps) });
const worktree = true;

await spawn("merged", { worktree }, shell("sed -i 's/line 18/merged/' text"));
await call("merge", { agent_id: "merged" });
await spawn("open", { worktree }, shell("sed -i 's/line 5/open/' text"), write("plan.md", "plan\n"));
await send("open", shell("echo more >> draft; truncate -s 33M big"));
writeFileSync(join((await call("status", { agent_id: "open" })).cwd, "by-hand"), "user\n");
await spawn("first", { worktree }, shell("echo first > chain"));
await spawn("second", { worktree, after: ["first"] }, shell("echo second >> chain"));
await call("stop", { agent_id: "first" });

await spawn("shared", {}, shell("rm draft; echo secret > key; chmod 600 key"));
await send("shared", write(".env", "A=2\n"));
await send("shared", shell("echo undone > undone"));
await call("undo", { agent_id: "shared" });

await spawn("cut", { background: true }, write("by-tool", "tool\n"), shell("echo cut >> lock; touch last; sleep 600"));
await eventually(() => existsSync(join(world.project, "last")));
const daemon = await world.daemonPid();
// A client would start another daemon, which would close the turn.
await close();
process.kill(daemon, "SIGKILL");
await eventually(() => !existsSync(join(world.home.state, "daemon.tag")));

writeFileSync(join(world.root, "made-in"), world.root);
const kept = ["made-in", "project", "deleg8/snapshots", "deleg8/worktrees", "deleg8/state"];
const leftOut = ["hooks", "daemon.*", "*-shm"].map((name) => `--exclude=${name}`);
const archive = join(world.root, "state.tar.gz");
execFileSync("tar", ["--format=posix", "--sparse", "--numeric-owner", ...leftOut, "-czf", archive, ...kept], {
  cwd: world.root,
});
await Bun.write(join(import.meta.dir, "state.tar.gz"), Bun.file(archive));
await world[Symbol.asyncDispose]();
process.exit();
