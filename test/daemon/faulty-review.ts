import { existsSync } from "node:fs";
import { Supervisor } from "../../registry/agents/supervisor.ts";

// The daemon, with a supervisor that cannot say what is going on while the file that is named exists.
const [flag] = process.argv.slice(2);
const spoilt = (real) =>
  function (...args) {
    if (existsSync(flag)) throw new Error("a planted fault");
    return real.apply(this, args);
  };

const { launches, needed } = Object.getOwnPropertyDescriptors(Supervisor.prototype);
Object.defineProperties(Supervisor.prototype, {
  launches: { value: spoilt(launches.value) },
  needed: { get: spoilt(needed.get) },
});
await import("../../server/daemon/main.ts");
