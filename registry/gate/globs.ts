import { relative } from "node:path";
import { Refusal } from "../refusal.ts";
import { expandBraces } from "./words.ts";

const LONGEST_GLOB = 500;
const MOST_SEGMENTS = 10_000;
/** `[id]` and `[...slug].tsx` are names in web projects, whereas `[0-9]` and `[Bb]in` are classes. */
const ROUTE = /^\[(?!(\w-\w)+\])[^*?]*\](\.|$)/;

export interface Segment {
  text: string;
  /** Absent for a plain name. */
  wild?: Bun.Glob;
}

export interface Glob {
  negated: boolean;
  /** Written without a folder, so it matches at any depth. */
  floating: boolean;
  foldersOnly: boolean;
  segments: Segment[];
}

export const ANY_FOLDERS: Segment = { text: "**" };

function segmentOf(text: string): Segment {
  if (text === "**") return ANY_FOLDERS;
  const pattern = (ROUTE.test(text) ? text.replace(/[[\]]/g, "\\$&") : text).replace(/^!|(?<!\\)[{}]/g, "\\$&");
  const plain = !/[*?[]/.test(pattern.replace(/\\./g, ""));
  return plain ? { text: text.replace(/\\(.)/g, "$1") } : { text, wild: new Bun.Glob(pattern.replace(/\*+/g, "*")) };
}

export function fits(segment: Segment, name: string): boolean {
  return segment.text === name || segment.wild?.match(name) === true;
}

/** Throws a `Refusal` that completes the sentence "The glob …". */
export function parseGlob(written: string): Glob[] {
  if (written.length > LONGEST_GLOB) throw new Refusal(`is longer than ${LONGEST_GLOB} characters`);
  if (/[\0\n]/.test(written)) throw new Refusal("holds a line break or a NUL. Give each glob as its own item");
  const negated = written.trim().startsWith("!");
  const alternatives = expandBraces(written.trim().slice(negated ? 1 : 0));
  if (!alternatives) throw new Refusal("has too many alternatives in braces");
  return alternatives.map((text) => {
    if (text === "") throw new Refusal("is empty");
    const names = text.split("/").filter((name) => name !== "" && name !== ".");
    if (names.includes("..") || names[0] === "~") throw new Refusal("leaves the agent's folder. Set `cwd` higher up");
    const floating = names.length === 1 && !/^\.?\//.test(text);
    // What matches a folder matches all that is in it, so a last `**` says no more than a last slash.
    const foldersOnly = text.endsWith("/") || names.at(-1) === "**";
    while (names.at(-1) === "**") names.pop();
    return { negated, floating, foldersOnly, segments: names.map(segmentOf) };
  });
}

/** To gitignore a first slash means the agent's folder, but a caller that writes out that folder means just that. */
export function globsOf(own: string[], cwd: string): Glob[] {
  return own.flatMap((glob) => parseGlob(glob.replace(`${cwd}/`, (folder, at) => (at <= 1 ? "/" : folder))));
}

export function plainSegments(path: string): Segment[] {
  return path.split("/").flatMap((text) => (text ? [{ text }] : []));
}

interface Place {
  glob: Glob;
  order: number;
  /** The next segment to match. */
  at: number;
}

/** How a list of globs stands at one path. As in gitignore, the last glob that matches decides. */
export class Match {
  readonly owned: boolean;
  readonly #decider: Place | undefined;
  readonly #places: Place[] = [];

  /** The match at `top`, which holds the agent's folder `cwd`. */
  static of(own: string[], cwd: string, top: string): Match {
    const way = plainSegments(relative(top, cwd));
    const places = globsOf(own, cwd).map((glob, order) => {
      const segments = [...way, ...(glob.floating ? [ANY_FOLDERS] : []), ...glob.segments];
      return { glob: { ...glob, segments }, order, at: 0 };
    });
    return new Match(places, undefined, true);
  }

  private constructor(places: Place[], inherited: Place | undefined, isFolder: boolean) {
    let decider = inherited;
    const seen = new Set<number>();
    for (const place of places) {
      const { glob, order, at } = place;
      const key = order * MOST_SEGMENTS + at;
      if (seen.has(key)) continue;
      seen.add(key);
      if (glob.segments[at] === ANY_FOLDERS) places.push({ glob, order, at: at + 1 });
      if (at < glob.segments.length) this.#places.push(place);
      else if ((isFolder || !glob.foldersOnly) && order > (decider?.order ?? -1)) decider = place;
    }
    this.#decider = decider;
    this.owned = decider?.glob.negated === false;
  }

  child(name: string, isFolder: boolean): Match {
    const next: Place[] = [];
    for (const place of this.#places) {
      const segment = place.glob.segments[place.at] ?? ANY_FOLDERS;
      if (segment === ANY_FOLDERS) next.push(place);
      else if (fits(segment, name)) next.push({ ...place, at: place.at + 1 });
    }
    return new Match(next, this.#decider, isFolder);
  }

  /** The match at a relative path below this one. */
  below(path: string, isFolder: boolean): Match {
    const names = path.split("/").filter(Boolean);
    return names.reduce<Match>((match, name, at) => match.child(name, isFolder || at < names.length - 1), this);
  }

  /** The places that could still turn the answer round further down. */
  #contrary(): Place[] {
    return this.#places.filter(
      ({ glob, order }) => glob.negated === this.owned && order > (this.#decider?.order ?? -1),
    );
  }

  /** Whether all that is or could be in this folder is owned. */
  get whole(): boolean {
    return this.owned && this.#contrary().length === 0;
  }

  /**
   * Whether something owned is likely to be made in this folder. A bare `README.md` or `src`
   * could match anywhere, but opening every folder for that would leave nothing to protect.
   */
  expects(holds: (name: string) => boolean): boolean {
    const awaited = ({ glob, at }: Place): boolean => {
      const segment = glob.segments[at] ?? ANY_FOLDERS;
      if (segment.wild) return true;
      if (segment === ANY_FOLDERS) return glob.segments[at + 1]?.wild !== undefined;
      const isLast = at === glob.segments.length - 1 && !glob.foldersOnly;
      return holds(segment.text) ? isLast : glob.segments[at - 1] !== ANY_FOLDERS;
    };
    return this.owned || this.#contrary().some(awaited);
  }
}
