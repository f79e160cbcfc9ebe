import { expect, test } from "bun:test";
import { realpathSync } from "node:fs";
import { join } from "node:path";
import { gatedAgent } from "../gate/gated-agent.ts";
import { packageRoot, scratch } from "../support/scratch.ts";
import { namespaced, serve } from "./namespace.ts";
import { startRegistry } from "./registry.ts";

const everyNode = new Set(
  process.env.PATH.split(":").flatMap((PATH) => {
    const found = Bun.which("node", { PATH });
    return found && realpathSync(found) !== process.execPath ? realpathSync(found) : [];
  }),
);

const SCRIPTS = {
  "mocked.cjs": `const [axios, nock] = [require("axios"), require("nock")];
    nock("https://api.example.test").get("/a").reply(200, "mocked");
    nock("http://api.example.test:8080").get("/a").reply(200, "mocked too");
    const urls = ["https://api.example.test/a", "http://api.example.test:8080/a"];
    Promise.all(urls.map((url) => axios.get(url))).then((all) => console.log(all.map(({ data }) => data).join()));`,
  "real.cjs": `const [secure, plain, stranger] = process.argv.slice(2);
    (async () => {
      console.log((await fetch(secure)).status, await (await fetch(plain)).text());
      console.log((await require("axios").get(secure, { validateStatus: null })).status);
      console.log(require("node:child_process").execFileSync("curl", ["-s", plain]).toString());
      await fetch(stranger).catch(({ cause }) => console.log(cause.message));
    })();`,
};

namespaced(import.meta.path, "Node's programs work behind the proxy as they do without one", () => {
  test.each([...everyNode])("%s", async (node) => {
    using place = scratch({ files: SCRIPTS });
    using registry = startRegistry(place.root);
    using plain = serve("files.test");
    using stranger = serve("stranger.test");
    const env = { ...place.env, ...registry.env, NODE_PATH: join(packageRoot, "test/node_modules") };
    await using agent = await gatedAgent(place, { env, network: ["registry.test", "files.test"] });
    expect((await agent.run(`${node} mocked.cjs`)).output).toBe("mocked,mocked too\n");
    const { output } = await agent.run(`${node} real.cjs ${registry.url} ${plain.url} ${stranger.url}`);
    expect(output).toMatch(/^401 reached\n401\nreached\n.*Refused a connection to `stranger.test`.*\n$/);
    expect([stranger.heard, agent.violations]).toEqual([[], [expect.stringContaining("stranger.test")]]);
  });
});
