import type { Tree } from "../changes/tree.ts";
import type { Path } from "../git/byte-paths.ts";
import { paced } from "../pace.ts";
import type { Edit, Version } from "../schemas/edits.ts";
import { isTest } from "./check-files.ts";
import { textOf } from "./work.ts";

const SCRIPT = /\.([cm]?[jt]sx?|vue|svelte|astro)$/;
const JVM = /\.(java|kt|scala|groovy)$/;

/** By language: what silences a checker or skips a test anywhere, and what does so only in a test file. */
const MARKERS: { files: RegExp; anywhere: RegExp; inTests?: RegExp }[] = [
  {
    files: SCRIPT,
    anywhere:
      /@ts-(ignore|nocheck|expect-error)|\b(es|ox)lint-disable|\b(biome|deno-lint|prettier)-ignore|\b(istanbul|[cv]8) ignore/,
    inTests:
      /\b(it|test|describe|suite|t|this|ctx)(\.\w+)?\.(skip|skipIf|only|todo|fails|failing|fixme)\b|\b(x(it|test|describe)|fdescribe)\(|\b(skip|only|todo): true|process\.exit\(0?\)/,
  },
  {
    files: /\.pyi?$/,
    anywhere:
      /#\s*((ruff: |flake8: )?noqa|(type|pyright|mypy|ty): ?ignore|pylint: ?(disable|skip)|pragma: no cover|nosec|fmt: ?(off|skip))/i,
    inTests:
      /\b(mark|pytest|unittest)\.(skip|xfail|importorskip)\w*|@skip\w*|[sS]kipTest|expectedFailure|__test__ = False|collect_ignore|\b(os\._|sys\.|pytest\.)exit\(/,
  },
  {
    files: /\.go$/,
    anywhere: /\/\/\s*(nolint|lint:(file-)?ignore|#nosec)/,
    inTests: /\.Skip(f|Now)?\(|^\/\/go:build|os\.Exit\(0\)/,
  },
  { files: /(^|\/)go\.mod$/, anywhere: /^ignore\b|=> \.{1,2}\// },
  { files: /\.rs$/, anywhere: /#!?\[(ignore|allow|expect|cfg\(any\(\)\))/, inTests: /process::exit\(0\)/ },
  { files: JVM, anywhere: /@Suppress(Warnings)?\(|NOSONAR|NOPMD|CHECKSTYLE:OFF/, inTests: /@(Disabled|Ignore)\b/ },
  { files: /\.rb$/, anywhere: /rubocop:(disable|todo)/, inTests: /^\s*(skip|pending|xit|xdescribe|xcontext)\b/ },
  {
    files: /\.php$/,
    anywhere: /@phpstan-ignore|@psalm-suppress|phpcs:(ignore|disable)/,
    inTests: /markTest(Skipped|Incomplete)/,
  },
  { files: /\.cs$/, anywhere: /#pragma warning disable/, inTests: /\bSkip ?=|\[Ignore\b/ },
  { files: /\.swift$/, anywhere: /swiftlint:disable/, inTests: /XCTSkip|\.disabled\(/ },
  {
    files: /\.(c|cc|cpp|h|hpp)$/,
    anywhere: /NOLINT|#pragma \w+ diagnostic ignored/,
    inTests: /GTEST_SKIP|\bDISABLED_/,
  },
  { files: /\.(ba)?sh$/, anywhere: /shellcheck disable/ },
];

/** The lines that are left once each of `others` has cancelled one of them. Those that did are used up. */
function cancel(lines: string[], others: Map<string, number>): string[] {
  return lines.filter((line) => {
    const count = others.get(line) ?? 0;
    others.set(line, count - 1);
    return count <= 0;
  });
}

function countsOf(lines: string[]): Map<string, number> {
  return new Map(
    Map.groupBy(lines, String)
      .entries()
      .map(([line, { length }]) => [line, length]),
  );
}

interface Marker {
  text: string;
  line: number;
}

/** By file, the first marker that these edits add. One that moved to another file, or whose line was edited, is not new. */
export async function addedMarkers(tree: Tree, edits: Edit[]): Promise<Map<Path, Marker>> {
  const gains: { path: Path; after: Version; marker: RegExp; added: string[] }[] = [];
  const removed: string[][] = [];
  await paced(edits, async ({ path, before, after }) => {
    const { anywhere, inTests } = MARKERS.find(({ files }) => files.test(path)) ?? {};
    if (!anywhere || (await tree.kindOf(path)) !== "source") return;
    const marker =
      inTests && isTest(path) ? new RegExp(`${anywhere.source}|${inTests.source}`, anywhere.flags) : anywhere;
    const linesOf = (text: string): string[] =>
      text.split("\n").flatMap((line) => (marker.test(line) ? line.trim() : []));
    const [earlier, present] = [linesOf(textOf(tree, before)), linesOf(textOf(tree, after))];
    removed.push(cancel(earlier, countsOf(present)));
    if (present.length > earlier.length) gains.push({ path, after, marker, added: cancel(present, countsOf(earlier)) });
  });
  const moved = countsOf(removed.flat());
  const markers = new Map<Path, Marker>();
  for (const { path, after, marker, added } of gains) {
    const [line] = cancel(added, moved);
    if (!line) continue;
    const lines = textOf(tree, after).split("\n");
    markers.set(path, {
      text: marker.exec(line)?.[0] ?? line,
      line: lines.findIndex((each) => each.trim() === line) + 1,
    });
  }
  return markers;
}
