#!/usr/bin/env -S bun --no-env-file --config=/dev/null
// Each front end loads only what it uses.
if (process.argv[2] === "mcp" && process.argv.length === 3) await (await import("./mcp.ts")).serveMcp();
else await (await import("./cli/main.ts")).runCli();

export {};
