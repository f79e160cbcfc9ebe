import { expect, test } from "bun:test";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { endTagged, newTag, tagged } from "../../registry/processes/tags.ts";
import { gatedAgent, withoutSandbox } from "../gate/gated-agent.ts";
import { scratch, writeFiles } from "../support/scratch.ts";
import { namespaced } from "./namespace.ts";

/** The user's own shell. The daemons that it starts end with it. */
function usersShell({ project }, env) {
  const tag = newTag();
  return {
    async run(command) {
      const child = Bun.spawn(["bash", "-c", `exec 2>&1; ${command}`], {
        cwd: project,
        env: { ...env, ...tagged(tag) },
      });
      const [output, code] = await Promise.all([child.stdout.text(), child.exited]);
      return { output, code };
    },
    [Symbol.asyncDispose]: () => endTagged(tag),
  };
}

namespaced(import.meta.path, "no build daemon is shared", () => {
  test("Gradle's is neither the user's nor another agent's, with or without bubblewrap", async () => {
    using place = scratch({
      files: {
        ".gitignore": ".gradle\nbuild\n",
        "settings.gradle": "",
        "gradle.properties": "org.gradle.jvmargs=-Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1\n",
        "build.gradle": "file(property('to')).text = ProcessHandle.current().pid()\n",
        "a.txt": "",
        "b.txt": "",
        "user.txt": "",
      },
    });
    // Java does not read HOME.
    const gradle = { GRADLE_USER_HOME: join(place.env.HOME, ".gradle"), GRADLE_OPTS: "-XX:TieredStopAtLevel=1" };
    await using user = usersShell(place, { ...place.env, ...gradle });
    await using a = await gatedAgent(place, { own: ["a.txt"], env: { ...place.env, ...gradle } });
    const env = { ...withoutSandbox(place), ...gradle };
    await using b = await gatedAgent(place, { agent: "b", own: ["b.txt"], env });
    const build = (who, file) => who.run(`gradle -q --offline -Pto=${file} help`);
    const order = [
      [a, "a.txt"],
      [user, "user.txt"],
      [b, "b.txt"],
    ];
    for (const [who, file] of order) expect(await build(who, file)).toMatchObject({ code: 0 });
    const daemons = order.map(([, file]) => place.read(file));
    expect([new Set(daemons).size, a.violations, b.violations]).toEqual([3, [], []]);

    expect((await build(b, "user.txt")).code).toBe(1);
    expect(b.violations).toEqual([expect.stringContaining("user.txt")]);
    // Without deleg8's settings, Gradle looks for the user's daemon.
    expect((await a.run("GRADLE_OPTS=-Xmx64m gradle -q --offline -Pto=user.txt help")).code).toBe(1);
    expect(order.map(([, file]) => place.read(file))).toEqual(daemons);
  }, 500_000);

  test.each(["1.12.6", "2.0.0"])("sbt %s runs without its thin client, though the user's has one", async (version) => {
    using place = scratch({
      files: { "build.sbt": "", "project/build.properties": `sbt.version=${version}\r\n` },
    });
    // Both end before anything is downloaded: the client is `echo`, and Java only gives its version.
    const env = { ...place.env, SBT_NATIVE_CLIENT: "true", SBTN_CMD: "/bin/echo" };
    const command = "sbt -J-version compile 2>&1";
    await using user = usersShell(place, env);
    expect((await user.run(command)).output).toContain("--sbt-script=");
    await using agent = await gatedAgent(place, { env });
    expect(await agent.run(command)).toMatchObject({ code: 0, output: expect.stringContaining("Runtime Environment") });
    expect(agent.violations).toEqual([]);
  });

  test("sccache's server is the agent's own, and watchman looks uninstalled", async () => {
    using place = scratch({ files: { "a.c": "int a;\n", "keep.txt": "the user's\n" } });
    writeFiles(place.root, { "bin/watchman": "#!/bin/sh\n" });
    chmodSync(join(place.root, "bin/watchman"), 0o755);
    const env = { ...place.env, PATH: `${place.root}/bin:${place.env.PATH}` };
    await using user = usersShell(place, env);
    expect(await user.run("sccache cc -c a.c -o users.o && watchman --version")).toMatchObject({ code: 0 });
    await using agent = await gatedAgent(place, { own: ["a.*"], env });
    expect([(await agent.run("sccache cc -c a.c -o a.o")).code, agent.violations]).toEqual([0, []]);
    await agent.run("sccache cc -c a.c -o keep.txt");
    expect(place.read("keep.txt")).toBe("the user's\n");
    expect((await agent.run("watchman --version")).code).toBe(127);
  });
});
