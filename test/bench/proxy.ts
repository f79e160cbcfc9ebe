import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { gatedAgent } from "../gate/gated-agent.ts";
import { inNamespace, isInside } from "../sandbox/namespace.ts";
import { PASSWORD, startRegistry } from "../sandbox/registry.ts";
import { scratch, writeFiles } from "../support/scratch.ts";
import { ms, race, range, run, times } from "./measure.ts";

/** An install with an empty cache from a registry on this machine, where no real network's delay hides the proxy's. */

const PACKAGES = 100;

export async function* proxy() {
  const argv = inNamespace([process.execPath, import.meta.path]);
  const { proxied, direct } = JSON.parse(await run(argv, { env: process.env, project: import.meta.dir }));
  const work = `\`npm install\` of ${PACKAGES} packages through the proxy`;
  yield [
    work,
    ms(proxied),
    `\`network: open\`: ${ms(direct)}`,
    times(proxied / direct),
    "1.10×",
    proxied <= 1.1 * direct,
  ];
}

async function measure() {
  const names = range(PACKAGES).map((index) => `p${index}`);
  const dependencies = Object.fromEntries(names.map((name) => [name, "1.0.0"]));
  using place = scratch({
    files: { "package.json": JSON.stringify({ dependencies }), ".gitignore": "node_modules\n" },
  });
  const content = () =>
    Object.fromEntries(range(10).map((index) => [`package/${index}.js`, randomBytes(10_000).toHex()]));
  using registry = startRegistry(place.root, Object.fromEntries(names.map((name) => [name, content()])));
  writeFiles(place.env.HOME, { ".npmrc": registry.npmrc(PASSWORD) });
  const env = { ...place.env, ...registry.env };
  // Each round has a new agent, which must learn the hosts again.
  const install = (network) => async () => {
    await using agent = await gatedAgent(place, { env, network });
    const { code, output } = await agent.run("npm install --no-package-lock --no-audit");
    if (code !== 0) throw new Error(output);
  };
  const between = () => {
    for (const folder of [join(place.project, "node_modules"), join(env.HOME, ".npm/_cacache")])
      rmSync(folder, { recursive: true });
  };
  return await race({ proxied: install(undefined), direct: install("open") }, 7, { warmUp: 1, between });
}

if (import.meta.main && isInside) {
  console.log(JSON.stringify(await measure()));
  process.exit();
}
