import { catalog } from "../../server/catalog.ts";
import { deleg8Command } from "../support/world.ts";

/** Both kinds of client have `call(tool, input, cancelled)` and `kill()`. A call that gets no answer throws this. */
export class Unanswered extends Error {}

export function mcpClient(world) {
  let window;
  return {
    async call(name, input, signal) {
      window ??= world.connect();
      const { call } = await window;
      return call(name, input, { signal }).catch((error) => {
        throw signal.aborted || /Connection closed|Not connected|EPIPE/.test(error.message) ? new Unanswered() : error;
      });
    },
    async kill() {
      const doomed = window;
      window = undefined;
      return doomed && process.kill((await doomed).pid, "SIGKILL");
    },
  };
}

function argumentsOf(name, input) {
  const { positional } = catalog[name].tool;
  const flags = Object.entries(input).flatMap(([field, value]) => {
    const flag = field.replaceAll("_", "-");
    if (value === undefined || positional.includes(field)) return [];
    return typeof value === "boolean" ? `--${value ? "" : "no-"}${flag}` : `--${flag}=${value}`;
  });
  return [name, ...positional.flatMap((field) => input[field] ?? []), ...flags, "--json"];
}

export function cliClient({ project: cwd, env }) {
  let child;
  return {
    async call(name, input, signal) {
      const argv = [...deleg8Command, ...argumentsOf(name, input)];
      child = Bun.spawn(argv, { cwd, env, stdio: ["ignore", "pipe", "pipe"], signal, killSignal: "SIGINT" });
      const [stdout, stderr] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
      if (child.signalCode) throw new Unanswered();
      if (!stdout) throw new Error(stderr.trim());
      const result = JSON.parse(stdout);
      if (result.error && !result.agent_id) throw new Error(result.error);
      return result;
    },
    kill() {
      const running = child?.exitCode === null && !child.signalCode;
      child?.kill("SIGKILL");
      return running;
    },
  };
}
