import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { localCrates, manifest } from "../../support/crates.ts";
import { writeFiles } from "../../support/scratch.ts";
import { startWorld } from "../../support/world.ts";
import { completed, ms, race, range, run, times } from "../measure.ts";

const names = range(Number(process.env.LIBRARIES ?? 40)).map((index) => `library${index}`);
const functions = (make) => range(150).map(make).join("\n");

function rust(world) {
  const source = functions(
    (n) => `pub fn f${n}(v: &[u32]) -> Vec<String> { v.iter().map(|x| (x + ${n}).to_string()).collect() }`,
  );
  localCrates(world, Object.fromEntries(names.map((name) => [name, { "src/lib.rs": source }])));
  world.write({
    ".gitignore": "/target\n",
    "Cargo.toml": manifest(
      "app",
      `[lib]\ndoctest = false\n[dependencies]\n${names.map((name) => `${name} = "1"\n`).join("")}`,
    ),
    "src/lib.rs": `#[test]\nfn works() { ${names.map((name) => `assert_eq!(${name}::f1(&[1]), ["2"]);`).join(" ")} }\n`,
  });
  return "cargo test --offline";
}

function go(world) {
  const proxy = join(world.root, "proxy");
  Object.assign(world.env, { GOPROXY: `file://${proxy}`, GOSUMDB: "off", GOFLAGS: "-modcacherw" });
  const modules = names.map((name) => `example.invalid/${name}`);
  for (const [index, module] of modules.entries()) {
    const files = {
      "go.mod": `module ${module}\n`,
      "lib.go": `package ${names[index]}\nimport "fmt"\n${functions((n) => `func F${n}(x int) string { return fmt.Sprint(x + ${n}) }`)}\n`,
    };
    writeFiles(join(world.root, "modules", `${module}@v1.0.0`), files);
    writeFiles(join(proxy, module, "@v"), { "v1.0.0.mod": files["go.mod"], "v1.0.0.info": '{"Version":"v1.0.0"}' });
    const zip =
      "import sys, zipfile; z = zipfile.ZipFile(sys.argv[1], 'w'); [z.write(f) for f in sys.argv[2:]]; z.close()";
    const paths = Object.keys(files).map((file) => `${module}@v1.0.0/${file}`);
    execFileSync("python3", ["-c", zip, join(proxy, module, "@v", "v1.0.0.zip"), ...paths], {
      cwd: join(world.root, "modules"),
    });
  }
  world.write({
    "go.mod": `module app\ngo 1.22\n${modules.map((module) => `require ${module} v1.0.0\n`).join("")}`,
    "app_test.go": `package app\nimport "testing"\n${modules.map((module) => `import "${module}"\n`).join("")}
      func TestWorks(t *testing.T) { ${names.map((name) => `if ${name}.F1(1) != "2" { t.Fail() };`).join(" ")} }\n`,
  });
  execFileSync("go", ["mod", "tidy"], { cwd: world.project, env: world.env, stdio: "pipe" });
  return "go test -count=1";
}

/** From `spawn` in a worktree to a passed `verify`, where the user has run the tests before. */
export async function* builds() {
  for (const [language, prepare] of Object.entries({ Rust: rust, Go: go })) {
    await using world = await startWorld();
    const verify = prepare(world);
    await run(["sh", "-ec", `${verify}; git add -A; git commit -qm Project`], world);
    await world.call("spawn", { agent_id: "first" });
    async function ours(round) {
      completed(await world.call("spawn", { agent_id: `a${round}`, initial_prompt: "Test", worktree: true, verify }));
    }
    async function base(round) {
      const project = join(world.root, `plain${round}`);
      await run(["git", "worktree", "add", "-q", "--detach", project], world);
      await run(["sh", "-c", verify], { project, env: { ...world.env, GOCACHE: `${project}-cache` } });
    }
    const taken = await race({ ours, base }, 1, { warmUp: 0 });
    const sooner = taken.base / taken.ours;
    const work = `From a new worktree to a passing test: ${language}, ${names.length} libraries`;
    yield [work, ms(taken.ours), `a cold build: ${ms(taken.base)}`, `${times(sooner)} sooner`, "3×", sooner >= 3];
  }
}
