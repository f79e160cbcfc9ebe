import { afterAll, beforeAll, expect, test } from "bun:test";
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { shell } from "../support/model/server.ts";
import { eventually, runningWith, writeFiles } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { startUi } from "./programs.ts";

const world = sharedWorld();
let ui;
beforeAll(async () => {
  ui = await startUi(world);
});
afterAll(() => ui[Symbol.asyncDispose]());

const OVERVIEW = JSON.stringify({ operation: "overview", input: { most: 1 } });
const get = (path, headers) => fetch(new URL(path, ui.url), { headers });
const post = ({ search = ui.url.search, body = OVERVIEW, headers = { origin: ui.url.origin } } = {}) =>
  fetch(new URL(`/call${search}`, ui.url), { method: "POST", body, headers });

test("nothing is served without the token", async () => {
  const { search } = ui.url;
  expect([(await get(`/${search}`)).status, (await post()).status]).toEqual([200, 200]);
  for (const wrong of ["", "?token=", search.slice(0, -1), `${search}x`, `${search.slice(0, -1)}é`]) {
    const answers = await Promise.all([get(`/${wrong}`), get(`/main.js${wrong}`), post({ search: wrong })]);
    expect(answers.map(({ status }) => status)).toEqual([403, 403, 403]);
  }
});

test("another host name or origin is refused, even with the token", async () => {
  const { port, search, hostname } = ui.url;
  const elsewhere = `pages.invalid:${port}`;
  const answers = await Promise.all([
    get(`/${search}`, { host: elsewhere }),
    post({ headers: { host: elsewhere, origin: `http://${elsewhere}` } }),
    ...["null", "http://127.0.0.1:1", `http://${elsewhere}`].map((origin) => post({ headers: { origin } })),
    post({ headers: {} }),
  ]);
  expect(answers.map(({ status }) => status)).toEqual([403, 403, 403, 403, 403, 403]);
  expect(hostname).toBe("127.0.0.1");
});

test("the browser is told to run only the page's code, and to keep the link to itself", async () => {
  const { headers } = await get(ui.url);
  expect(headers.get("content-security-policy")).toMatch(
    /default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
  );
  expect([headers.get("referrer-policy"), headers.get("set-cookie")]).toEqual(["no-referrer", null]);
});

test("only the page's own operations are passed on", async () => {
  for (const body of [JSON.stringify({ operation: "spawn", input: { agent_id: "more" } }), "{", "null"])
    expect((await post({ body })).status).toBe(400);
  expect(await world.names()).toEqual([]);
});

test("a port that is taken is refused, never shared", async () => {
  const { stderr, code } = await world.cli(["ui", "--no-open", "--port", ui.url.port]);
  expect([stderr, code]).toEqual([expect.stringContaining("Choose another"), 1]);
});

test("the browser gets the link in a file that agents cannot read, and never on a command line", async () => {
  const bin = join(world.root, "bin");
  const record = join(world.root, "opened");
  for (const name of ["xdg-open", "open"]) {
    writeFiles(bin, { [name]: `#!/bin/sh\nprintf %s "$*" > ${record}.part && mv ${record}.part ${record}\n` });
    chmodSync(join(bin, name), 0o755);
  }
  let file;
  {
    await using opened = await startUi(world, { args: [], env: { PATH: `${bin}:${world.env.PATH}` } });
    const token = opened.url.searchParams.get("token");
    await eventually(() => existsSync(record));
    file = readFileSync(record, "utf8");
    expect(readFileSync(file, "utf8")).toContain(opened.url.href);
    expect(runningWith(token)).toEqual([]);

    await world.spawn("reader", world.script(shell(`cat ${file}; echo looked$((1+1))`)));
    expect(world.seen().text).toContain("looked2");
    expect(world.seen().text + (await world.cli(["daemon", "logs"])).stdout).not.toContain(token);
  }
  expect(existsSync(file)).toBe(false);
});
