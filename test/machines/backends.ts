import { fixtures } from "../support/backends/index.ts";

/** Points these backends at the scripted model in another machine's home. Gives the variables, which disable the rest. */
export async function prepareBackends(backends, home, url) {
  const env = {};
  for (const [name, { prepare }] of Object.entries(fixtures))
    Object.assign(
      env,
      backends.includes(name) ? await prepare(home, url) : { [`${name.toUpperCase()}_BIN`]: "/missing" },
    );
  return env;
}
