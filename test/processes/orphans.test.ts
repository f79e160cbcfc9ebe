import { expect, test } from "bun:test";
import { join } from "node:path";
import { needs } from "../support/programs.ts";

needs("python3");

/** Its first thread ends at once, so it is listed as ended well before it can be collected. */
const SLOW_TO_END = `
import ctypes, os, threading, time
threading.Thread(target=lambda: (time.sleep(0.5), os._exit(7))).start()
ctypes.CDLL(None).pthread_exit(None)`;

test("a child whose threads are still ending is not taken for an orphan", async () => {
  const script = `
    import { adoptOrphans } from ${JSON.stringify(join(import.meta.dir, "../../registry/processes/orphans.ts"))};
    adoptOrphans((pid) => console.log("took", pid));
    const child = Bun.spawn(["python3", "-c", ${JSON.stringify(SLOW_TO_END)}]);
    while (child.exitCode === null) await Bun.spawn(["sleep", "0.05"]).exited;
    console.log(String(child.exitCode));`;
  expect(await Bun.$`${process.execPath} -e ${script}`.text()).toBe("7\n");
});
