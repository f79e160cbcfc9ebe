import { relative } from "node:path";
import picomatch from "picomatch";
import { Refusal } from "../refusal.ts";
import { expandBraces } from "./expansion.ts";

const LONGEST_GLOB = 500;
/** `[id]` and `[...slug].tsx` are names in web projects, whereas `[0-9]` and `[Bb]in` are classes. */
const ROUTE = /^\[(?!(\w-\w)+\])[^*?]*\](\.|$)/;

/** `contains` leaves the anchors out. */
const PIECE = { dot: true, posix: true, contains: true, fastpaths: false, strictSlashes: true };

export interface Segment {
  text: string;
  /** Absent for a plain name. */
  wild?: RegExp;
}

export interface Glob {
  negated: boolean;
  /** Written without a folder, so it matches at any depth. */
  floating: boolean;
  foldersOnly: boolean;
  segments: Segment[];
}

export const ANY_FOLDERS: Segment = { text: "**" };

/** What lies between two stars is matched once, at its first place. Trying every place could take years. */
function regexOf(pattern: string): RegExp {
  const pieces = [...`*${pattern}`.matchAll(/\*((?:\\.|\[.+?\]|[^*])*)/gs)];
  const [first, ...rest] = pieces.map(([, piece]) => (piece ? picomatch.makeRe(piece, PIECE).source : ""));
  const between = rest.slice(0, -1).map((piece, at) => `(?=(?<p${at}>.*?${piece}))\\k<p${at}>`);
  return new RegExp(`^${first}${between.join("")}${rest.length > 0 ? `.*${rest.at(-1)}` : ""}$`, "s");
}

function segmentOf(text: string): Segment {
  if (text === "**") return ANY_FOLDERS;
  const literal = ROUTE.test(text) ? /^!|(?<!\\)[(){}|+@"[\]]/g : /^!|(?<!\\)[(){}|+@"]/g;
  const pattern = text.replace(literal, "\\$&").replace(/\*+/g, "*");
  const plain = !/[*?[]/.test(pattern.replace(/\\./g, ""));
  return plain ? { text: text.replace(/\\(.)/g, "$1") } : { text, wild: regexOf(pattern) };
}

export function fits(segment: Segment, name: string): boolean {
  return segment.text === name || segment.wild?.test(name) === true;
}

/** Throws a `Refusal` that completes the sentence "The glob …". */
export function parseGlob(written: string): Glob[] {
  if (written.length > LONGEST_GLOB) throw new Refusal("past_limit", `is longer than ${LONGEST_GLOB} characters`);
  if (/[\0\n]/.test(written))
    throw new Refusal("invalid_input", "holds a line break or a NUL. Give each glob as its own item");
  const negated = written.trim().startsWith("!");
  const alternatives = expandBraces(written.trim().slice(negated ? 1 : 0));
  if (!alternatives) throw new Refusal("past_limit", "has too many alternatives in braces");
  return alternatives.map((text) => {
    if (text === "") throw new Refusal("invalid_input", "is empty");
    const names = text.split("/").filter((name) => name !== "" && name !== ".");
    if (names.includes("..") || names[0] === "~")
      throw new Refusal("invalid_input", "leaves the agent's folder. Set `cwd` higher up");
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

/** Whether a glob matches a path, or a folder that holds it. */
function takesIn({ floating, foldersOnly, segments }: Glob, names: string[], isFolder: boolean): boolean {
  let matched = [0];
  for (const segment of floating ? [ANY_FOLDERS, ...segments] : segments) {
    const [first] = matched;
    if (first === undefined) return false;
    if (segment === ANY_FOLDERS) matched = [...names.keys()].slice(first);
    else matched = matched.flatMap((at) => (at < names.length && fits(segment, names[at] ?? "") ? at + 1 : []));
  }
  return matched.some((count) => count < names.length || isFolder || !foldersOnly);
}

/** Tells whether an absolute path is in a scope. As in gitignore, the last glob that matches decides. */
export function ownedBy(own: string[], cwd: string): (path: string, isFolder?: boolean) => boolean {
  const globs = globsOf(own, cwd);
  return (path, isFolder = false) => {
    const names = relative(cwd, path).split("/").filter(Boolean);
    return names[0] !== ".." && globs.findLast((glob) => takesIn(glob, names, isFolder))?.negated === false;
  };
}

/** The deepest path that holds all that a glob can match, from the agent's folder. */
export function startOf({ floating, segments }: Glob): string {
  const firstWild = floating ? 0 : segments.findIndex((segment) => segment.wild || segment === ANY_FOLDERS);
  return segments
    .slice(0, firstWild < 0 ? undefined : firstWild)
    .map(({ text }) => text)
    .join("/");
}
