#!/usr/bin/env -S bun --no-env-file --config=/dev/null --tsconfig-override=/dev/null
import { messageOf, Refusal } from "../registry/refusal.ts";
import { bunProblem } from "./start/bun-version.ts";
import { requireDependencies } from "./start/dependencies.ts";

try {
  const problem = bunProblem();
  if (problem) throw new Refusal("no_daemon", problem);
  requireDependencies();
} catch (error) {
  console.error(messageOf(error));
  process.exit(1);
}

// Each front end loads only what it uses.
if (process.argv[2] === "mcp" && process.argv.length === 3) await (await import("./mcp.ts")).serveMcp();
else await (await import("./cli/main.ts")).runCli();
