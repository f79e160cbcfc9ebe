import { basename, parse } from "node:path";

// Some files hold a part of the check beside other things, which a trial must take from the agent's work.

type Table = Record<string, unknown>;

const JSON_FORMAT = { parse: JSON.parse, stringify: (table: Table): string => JSON.stringify(table, null, 2) };

/** By manifest: its format, and the keys that say what the package is and what it depends on. */
const MANIFESTS: Record<string, [format: typeof JSON_FORMAT, keys: string]> = {
  "package.json": [
    JSON_FORMAT,
    `name version description keywords author license repository homepage engines files type main module browser types
     exports imports bin sideEffects dependencies devDependencies peerDependencies optionalDependencies`,
  ],
  "composer.json": [JSON_FORMAT, "name version description require require-dev autoload.psr-4"],
  "Cargo.toml": [
    Bun.TOML as typeof JSON_FORMAT,
    `package.name package.version package.description package.edition dependencies dev-dependencies build-dependencies
     target workspace.dependencies`,
  ],
  "pyproject.toml": [
    Bun.TOML as typeof JSON_FORMAT,
    "project build-system dependency-groups tool.poetry tool.uv tool.setuptools",
  ],
};

/** Rust keeps unit tests in the source file. */
const RUST_TESTS = /^#\[cfg\(test\)\]\s*mod \w+ \{\r?$.*?^\}/gms;

/** Build files that name each source file. */
const LISTS_SOURCES = /(^|\/)((GNU)?[mM]akefile|CMakeLists\.txt)$|\.mk$/;
const COMPILED = /\.(c|cc|cpp|cxx|cu|h|hh|hpp|m|mm|s|S|f|f90)$/;

function copyKey(from: Table | undefined, to: Table, [key = "", ...deeper]: string[]): void {
  if (from?.[key] === undefined) {
    if (deeper.length === 0) delete to[key];
  } else if (deeper.length === 0) to[key] = from[key];
  else {
    to[key] ??= {};
    copyKey(from[key] as Table, to[key] as Table, deeper);
  }
}

/** The present Rust code with its earlier tests. Nothing if those are all still there. */
export function withEarlierRustTests(earlier: string, present: string): string | undefined {
  const tests = earlier.match(RUST_TESTS) ?? [];
  if (tests.every((module) => present.includes(module))) return undefined;
  return [present.replace(RUST_TESTS, ""), ...tests, ""].join("\n");
}

/** The earlier manifest, or none, with the present dependencies. It is `present` itself if nothing else has changed. */
export function withEarlierSettings(path: string, earlier: string, present: string): string | undefined {
  const [format, keys = ""] = Object.hasOwn(MANIFESTS, basename(path)) ? (MANIFESTS[basename(path)] ?? []) : [];
  if (!format) return undefined;
  try {
    const [mixed, table] = [earlier ? format.parse(earlier) : {}, format.parse(present)];
    for (const key of keys.split(/\s+/)) copyKey(table, mixed, key.split("."));
    return Bun.deepEquals(mixed, table) ? present : format.stringify(mixed);
  } catch {
    // One that cannot be read goes back whole.
    return undefined;
  }
}

/** A build file's lines, without these source files and their objects, and with no regard to how its lists are laid out. */
function linesWithout(text: string, sources: string[]): string[] {
  const compiled = sources.filter((source) => COMPILED.test(source)).map((source) => parse(source));
  const names = new Set(compiled.flatMap(({ base, name }) => [base, `${name}.o`]));
  return text
    .replace(/\\\r?\n/g, " ")
    .replace(/(?:\$\(\w+\)|\$\{\w+\}|[\w./+-])+/g, (word) => (names.has(basename(word)) ? "" : word))
    .split("\n")
    .map((line) =>
      line
        .replace(/\s+/g, " ")
        .replace(/ ?([()]) ?/g, "$1")
        .trim(),
    )
    .filter(Boolean);
}

/** Whether a build file has only gained the source files that were added, and lost those that were removed. */
export function onlyListsSources(
  path: string,
  [earlier, present]: [string, string],
  { added, removed }: Record<"added" | "removed", string[]>,
): boolean {
  if (!LISTS_SOURCES.test(path) || !earlier || !present) return false;
  return Bun.deepEquals(linesWithout(earlier, removed), linesWithout(present, added));
}
