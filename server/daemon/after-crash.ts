import { existsSync } from "node:fs";
import { endTagged, TAG_PREFIX } from "../../registry/processes/tags.ts";
import { storeFile } from "../../registry/schemas/home.ts";
import { findHome } from "../home.ts";

// What the watchdog runs once its daemon is gone. Stdin has the launches of the turns that were open, if any were.
const MOST_TRIES = 5;

const tag = process.argv[2];
if (tag?.startsWith(TAG_PREFIX)) await endTagged(tag);

const launches = await Bun.stdin.text();
const home = findHome();
for (let tries = 0; launches && tries < MOST_TRIES && existsSync(storeFile(home)); tries++) {
  const [{ connect }, { inherit }, { release }] = await Promise.all([
    import("../client/connect.ts"),
    import("../protocol.ts"),
    import("../release.ts"),
  ]);
  try {
    await (await connect(home, release)).sendRequest(inherit, JSON.parse(launches));
    process.exit(0);
  } catch {
    // The next daemon may be killed too before it has them.
  }
}
