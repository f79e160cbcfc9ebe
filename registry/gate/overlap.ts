import { existsSync } from "node:fs";
import { join } from "node:path";
import { ANY_FOLDERS, fits, type Glob, globsOf, ownedBy, plainSegments, type Segment } from "./globs.ts";

interface ScopeHolder {
  cwd: string;
  own: string[];
}

function example({ text, wild }: Segment, filling = "x"): string {
  return wild
    ? text
        .replace(/\[(.)[^\]]*\]/g, "$1")
        .replace("*", () => filling)
        .replace(/[*?]/g, "x")
    : text;
}

function commonName(a: Segment, b: Segment): string | undefined {
  const guesses = [example(a), example(b), example(a, example(b)), example(b, example(a))];
  return guesses.find((name) => fits(a, name) && fits(b, name));
}

/** A path that both lists of segments match, if there is one. */
function commonPath(a: Segment[], b: Segment[]): string[] | undefined {
  // Most pairs part at a plain name, and two scopes can make a great many pairs.
  for (const [at, x] of a.entries()) {
    const y = b[at];
    if (!y || x === ANY_FOLDERS || y === ANY_FOLDERS || x.wild || y.wild) break;
    if (x.text !== y.text) return undefined;
  }
  const tried = new Set<string>();
  function from(i: number, j: number): string[] | undefined {
    if (tried.has(`${i} ${j}`)) return undefined;
    tried.add(`${i} ${j}`);
    const [x, y] = [a[i], b[j]];
    const then = (name: string | undefined, nextI: number, nextJ: number): string[] | undefined => {
      const rest = name === undefined ? undefined : from(nextI, nextJ);
      return rest && [name ?? "", ...rest];
    };
    if (x === ANY_FOLDERS) return from(i + 1, j) ?? (y && then(y === ANY_FOLDERS ? "" : example(y), i, j + 1));
    if (y === ANY_FOLDERS) return from(i, j + 1) ?? (x && then(example(x), i + 1, j));
    if (x && y) return then(commonName(x, y), i + 1, j + 1);
    return x || y ? undefined : [];
  }
  return from(0, 0);
}

/** A glob from the top of the disk. `*.md` is taken to name files, and a bare name to mean the one in `cwd`. */
function spelledOut({ floating, foldersOnly, segments }: Glob, cwd: string): Segment[] {
  const isFile = !foldersOnly && /.\.\w+$/.test(segments.at(-1)?.text ?? "");
  const anywhere = floating && segments[0]?.wild ? [ANY_FOLDERS] : [];
  return [...plainSegments(cwd), ...anywhere, ...segments, ...(isFile ? [] : [ANY_FOLDERS])];
}

interface Outline {
  owns: ReturnType<typeof ownedBy>;
  globs: { glob: Glob; segments: Segment[] }[];
}

/** Each spawn is compared with every other agent, whose globs need parsing only once. */
const outlines = new WeakMap<string[], Map<string, Outline>>();

function outlineOf({ own, cwd }: ScopeHolder): Outline {
  return outlines
    .getOrInsertComputed(own, () => new Map())
    .getOrInsertComputed(cwd, () => {
      const globs = globsOf(own, cwd).filter(({ negated }) => !negated);
      return {
        owns: ownedBy(own, cwd),
        globs: globs.map((glob) => ({ glob, segments: spelledOut(glob, cwd) })),
      };
    });
}

/** Whether two agents are likely to write the same file: a path is sought that both scopes take in. */
export function scopesOverlap(a: ScopeHolder, b: ScopeHolder): boolean {
  const [ours, theirs] = [outlineOf(a), outlineOf(b)];
  const shared = (path: string): boolean => [ours, theirs].every(({ owns }) => owns(path, true));
  /** A bare `package.json` also takes in the one that is in the other's folder. */
  const holds = (folder: Segment[], { floating, segments }: Glob): boolean => {
    if (!floating || folder.at(-1) !== ANY_FOLDERS) return false;
    const path = join("/", ...[...folder, ...segments].map(({ text }) => (text === "**" ? "" : text)));
    return shared(path) && existsSync(path);
  };
  return ours.globs.some(({ glob, segments }) =>
    theirs.globs.some((other) => {
      const path = commonPath(segments, other.segments);
      return path ? shared(join("/", ...path)) : holds(segments, other.glob) || holds(other.segments, glob);
    }),
  );
}
