import { afterAll, beforeAll, expect, test } from "bun:test";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { writeFiles } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";

const ABSENT = { GEMINI_BIN: "/not/there", OPENCODE_BIN: "/not/there" };

let world;
beforeAll(async () => {
  world = await startWorld({ backends: ["omp", "codex"] });
});
afterAll(() => world[Symbol.asyncDispose]());

async function doctor(env) {
  const { stdout, code } = await world.cli(["doctor", "--json"], { env: { ...ABSENT, ...env } });
  const { ready, backends, checks } = JSON.parse(stdout);
  return { code, ready, ...Object.fromEntries([...backends, ...checks].map((finding) => [finding.name, finding])) };
}

test("one backend with a login is enough, and the others say what they lack", async () => {
  expect(await doctor({ SCRIPTED_CODEX_KEY: "" })).toMatchObject({
    code: 0,
    ready: true,
    omp: { state: "ok", version: expect.stringMatching(/^\d+\.\d+\.\d+$/) },
    codex: { state: "problem", detail: expect.stringContaining("SCRIPTED_CODEX_KEY") },
    gemini: { state: "problem", detail: expect.stringContaining("GEMINI_BIN") },
    git: { state: "ok" },
    sandbox: { state: "ok" },
    config: { state: "ok" },
  });
  expect(world.model.requests).toEqual([]);
});

test("a backend whose interpreter is missing, a broken sandbox and a broken config are each named", async () => {
  const bin = join(world.root, "broken-programs");
  writeFiles(bin, { omp: "#!/usr/bin/env no-such-interpreter\n", bwrap: "#!/bin/sh\nexit 1\n" });
  for (const name of ["omp", "bwrap"]) chmodSync(join(bin, name), 0o755);
  world.configure({ max_runing: 2 });
  expect(await doctor({ PATH: `${bin}:${world.env.PATH}`, CODEX_BIN: "/not/there" })).toMatchObject({
    code: 1,
    ready: false,
    omp: { state: "problem", detail: expect.stringContaining("no-such-interpreter") },
    sandbox: { state: "problem", detail: expect.stringContaining("user namespaces") },
    config: { state: "problem", detail: expect.stringContaining("max_running") },
  });
});

test("a daemon that cannot start is a finding too", async () => {
  const DELEG8_HOME = join(world.root, "damaged");
  writeFiles(DELEG8_HOME, { "state/store.sqlite": "not a database ".repeat(100) });
  const { stdout, code } = await world.cli(["doctor"], { env: { DELEG8_HOME } });
  expect(code).toBe(1);
  expect(stdout).toMatch(/^deleg8 +problem .* is damaged/m);
});
