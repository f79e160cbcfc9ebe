import { expect, test } from "bun:test";
import * as fc from "fast-check";
import ignore from "ignore";
import { ownedBy } from "../../registry/gate/globs.ts";
import { scopesOverlap } from "../../registry/gate/overlap.ts";
import { scratch } from "../support/scratch.ts";

const owns = (own, path) => ownedBy(own, "/p")(`/p/${path}`);

test.each([
  ["src/**", ["src/a", "src/.x/y"], ["src", "lib/src/a", "srcs/a", "SRC/a"]],
  ["src", ["src/a", "lib/src/a", "src"], ["srcs/a"]],
  ["./src/", ["src/a"], ["lib/src/a", "src"]],
  ["/p/src", ["src/a"], ["p/src/a"]],
  ["*.csproj", ["a.csproj", "x/y/a.csproj"], ["a.cs"]],
  ["**/*.{ts,tsx}", ["a.ts", "x/a.tsx"], ["a.js"]],
  ["app/(group)/**", ["app/(group)/page.tsx"], ["app/group/page.tsx"]],
  ["app/[id]/**", ["app/[id]/page.tsx"], ["app/i/page.tsx"]],
  ["app/[[...slug]]/*.tsx", ["app/[[...slug]]/page.tsx"], ["app/s/page.tsx"]],
  ["*.[ch]", ["a.c", "a.h"], ["a.o"]],
  ["*[!a-c]?.(x)+*", ["dd.(x)+", "d..(x)+y"], ["ad.(x)+", "dd.x"]],
  ["#notes", ["#notes"], ["notes"]],
  [".", ["a", "x/y"], []],
  ["src/** !src/gen/** src/gen/keep.ts", ["src/a", "src/gen/keep.ts"], ["src/gen/a", "b"]],
  [`${"*a".repeat(100)}b`, [], ["a".repeat(250)]],
  [`${"**/a/".repeat(50)}b`, [], ["a/".repeat(200)]],
])("globs are read as users mean them (%#)", (globs, inside, outside) => {
  expect([...inside, ...outside].filter((path) => owns(globs.split(" "), path))).toEqual(inside);
});

const name = fc.constantFrom("a", "b", "a.ts", ".b");
const path = fc.array(name, { minLength: 1, maxLength: 4 }).map((names) => names.join("/"));
const glob = fc
  .tuple(
    fc.constantFrom("", "/", "**/"),
    fc.array(fc.oneof(name, fc.constantFrom("*", "*.ts", "?", "**/a")), { minLength: 1, maxLength: 3 }),
    fc.constantFrom("", "/", "/**"),
  )
  .map(([start, names, end]) => start + names.join("/") + end);

test("globs without negation take in what gitignore would", () => {
  fc.assert(
    fc.property(fc.array(glob, { maxLength: 3 }), path, (own, file) => {
      expect(owns(own, file)).toBe(ignore().add(own).ignores(file));
    }),
    { seed: 4, numRuns: 3000 },
  );
});

test.each([
  ["src/**", "src/api/**", true],
  ["src/**", "*.ts", true],
  ["src/a*", "src/*b", true],
  ["**", "docs/x.md", true],
  ["src", "src/a.ts", true],
  ["package.json", "web/**", true],
  ["package.json", "docs/**", false],
  ["src/**", "test/**", false],
  ["src/", "docs/", false],
  ["*.md", "*.ts", false],
  ["src/** !src/api/**", "src/api/**", false],
  ["app/[id]/**", "app/[slug]/**", false],
])("whether %s overlaps %s is %p", (first, second, expected) => {
  using place = scratch({ files: { "web/package.json": "{}" }, git: false });
  const [a, b] = [first, second].map((globs) => ({ cwd: place.project, own: globs.split(" ") }));
  expect([scopesOverlap(a, b), scopesOverlap(b, a)]).toEqual([expected, expected]);
});

test("scopes are compared from each agent's own folder", () => {
  expect(scopesOverlap({ cwd: "/p", own: ["web/src/**"] }, { cwd: "/p/web", own: ["src/**"] })).toBe(true);
  expect(scopesOverlap({ cwd: "/p/api", own: ["**"] }, { cwd: "/p/web", own: ["**"] })).toBe(false);
});
