import { messageOf } from "../../registry/refusal.ts";
import { findHome, makeHome } from "../home.ts";
import { takeLock } from "../lock.ts";

// The client that starts the daemon reads one line: "ready", "taken" if another daemon has the home, or an error.
const report = (line: string): Promise<number> => Bun.write(Bun.stdout, `${line}\n`).catch(() => 0);

try {
  const home = findHome();
  makeHome(home);
  const lock = takeLock(home);
  if (lock) {
    // Loaded only now, so that of twenty daemons started at once, nineteen cost next to nothing.
    const { Daemon } = await import("./daemon.ts");
    await new Daemon(home, lock).start();
  }
  await report(lock ? "ready" : "taken");
} catch (error) {
  await report(messageOf(error).replaceAll("\n", " "));
  process.exit(1);
}
