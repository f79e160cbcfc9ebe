import { projectFolder } from "../server/home.ts";
import { bunProblem } from "../server/start/bun-version.ts";

/** The skill or one of the commands is loading, so a `spawn` is likely. Its backend starts while Claude thinks. */

async function warm(): Promise<void> {
  const { prompt, tool_input } = await Bun.stdin.json();
  if (!/^\/?deleg8(:(deleg8|delegate|review))?(\s|$)/.test(tool_input?.skill ?? prompt) || bunProblem()) return;
  (await import("../server/start/dependencies.ts")).requireDependencies();
  const { Client } = await import("../server/client/client.ts");
  await new Client({ folder: projectFolder(process.env.CLAUDE_PROJECT_DIR) }).call("warm", {});
}

// Whatever goes wrong here, the `spawn` will say.
await warm().catch(() => {});
process.exit(0);
