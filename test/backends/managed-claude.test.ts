import { beforeAll, beforeEach, expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { bunCommand } from "../../registry/processes/bun.ts";
import { namespaced } from "../sandbox/namespace.ts";
import { shell, tool } from "../support/model/server.ts";
import { writeFiles } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";

const MANAGED = "/etc/claude-code";

namespaced(import.meta.path, "Claude Code works as a company manages it", () => {
  const world = sharedWorld({ backends: ["claude"] });
  const { spawn, script, seen } = world;
  const manage = (file, content) => writeFiles(MANAGED, { [file]: JSON.stringify(content) });

  // What the tests write to /etc lands in a folder of their own, and shows only in this mount namespace.
  beforeAll(async () => {
    const [upper, work] = ["upper", "work"].map((name) => join(world.root, "etc", name));
    await Bun.$`mkdir -p ${upper} ${work}`;
    await Bun.$`mount -t overlay overlay -o lowerdir=/etc,upperdir=${upper},workdir=${work} /etc`;
  });
  beforeEach(() => rmSync(MANAGED, { recursive: true, force: true }));

  test("an agent gets the company's MCP servers and its own tools", async () => {
    const [command, ...args] = bunCommand(join(import.meta.dir, "..", "support", "mcp-server.ts"));
    manage("managed-mcp.json", { mcpServers: { almanac: { command, args } } });
    const steps = script(tool("task_create", { label: "Mine" }), tool("mcp__almanac__moon", {}));
    expect(await spawn("a", steps, { model: "opus" })).toMatchObject({ tasks: [{ label: "Mine" }] });
    expect(seen().results[1]).toContain("the moon is full");
  });

  test("with its sandbox on, commands run under deleg8's rules", async () => {
    manage("managed-settings.json", { sandbox: { enabled: true } });
    const agent = await spawn("a", script(shell("touch mine.txt"), shell("touch theirs.txt")), { own: ["mine.txt"] });
    expect(agent).toMatchObject({ changed_files: ["mine.txt"], violations: [expect.stringContaining("theirs.txt")] });
    expect(world.exists("theirs.txt")).toBe(false);
  });

  test.each([true, false])(
    "a full-access agent stays in that sandbox (allowUnsandboxedCommands: %p)",
    async (allowUnsandboxedCommands) => {
      manage("managed-settings.json", { sandbox: { enabled: true, allowUnsandboxedCommands } });
      const command = "touch inside.txt ../outside.txt";
      const steps = script(shell(command), tool("Bash", { command, dangerouslyDisableSandbox: true }));
      await spawn("a", steps, { sandbox: "full-access" });
      expect([world.exists("inside.txt"), world.exists("../outside.txt")], seen().results.join()).toEqual([
        true,
        false,
      ]);
    },
  );

  test("where no command may leave that sandbox, the spawn is refused with the setting's name", async () => {
    manage("managed-settings.json", { sandbox: { enabled: true, allowUnsandboxedCommands: false } });
    expect(await world.refusal("spawn", { agent_id: "a", initial_prompt: "Hello" })).toContain(
      "allowUnsandboxedCommands",
    );
    expect(world.model.requests).toEqual([]);
  });
});
