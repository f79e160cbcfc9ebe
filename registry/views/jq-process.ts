import { raw } from "jq-wasm";

// Runs one filter in a process of its own, because only killing a process stops an endless one.
const [filter = "."] = process.argv.slice(2);
// Gathering the results inside jq keeps them within its memory limit.
const { stdout, stderr, exitCode } = await raw(await Bun.stdin.text(), `[${filter}\n]`, ["-c"]);
await Bun.write(exitCode ? Bun.stderr : Bun.stdout, exitCode ? stderr : stdout);
process.exit(exitCode ? 1 : 0);
