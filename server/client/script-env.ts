import { dlopen } from "bun:ffi";
import { readFileSync } from "node:fs";
import { parseEnv } from "node:util";

/** The files that Bun loads from the current folder into a script's `process.env`. */
const ENV_FILES = new Bun.Glob(".env{,.development,.production,.test}{,.local}");
const LIBC = process.platform === "darwin" ? "/usr/lib/libSystem.B.dylib" : "libc.so.6";

/** A script's environment without what Bun has added from a project's `.env`, which must not reach the backends. */
export function scriptEnv(): NodeJS.ProcessEnv {
  const files = [...ENV_FILES.scanSync({ dot: true, followSymlinks: true })];
  const inFiles = new Set(files.flatMap((file) => Object.keys(parseEnv(readFileSync(file, "utf8")))));
  if (inFiles.size === 0) return process.env;
  // Bun leaves the C library's environment as the shell gave it.
  const { getenv } = dlopen(LIBC, { getenv: { args: ["ptr"], returns: "ptr" } }).symbols;
  const isFromShell = (name: string): boolean => getenv(Buffer.from(`${name}\0`)) !== null;
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !inFiles.has(name) || isFromShell(name)));
}
