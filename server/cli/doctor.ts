import type { Command } from "commander";
import { messageOf } from "../../registry/refusal.ts";
import type { Diagnosis, Finding } from "../../registry/schemas/results.ts";
import { Client } from "../client/client.ts";
import { release } from "../release.ts";
import { print, table } from "./terminal.ts";
import { withExample } from "./tools.ts";

async function diagnose(): Promise<Diagnosis> {
  const client = new Client({ whole: true });
  const bun: Finding = { name: "bun", state: "ok", version: Bun.version, path: process.execPath };
  const own = { name: "deleg8", version: release.version, path: client.home.root };
  try {
    const found = await client.call("doctor", {});
    return { ...found, checks: [{ ...own, state: "ok" }, bun, ...found.checks] };
  } catch (error) {
    return { ready: false, backends: [], checks: [{ ...own, state: "problem", detail: messageOf(error) }, bun] };
  }
}

function render({ ready, backends, checks }: Diagnosis): string {
  const rows = [...checks, ...backends].map(({ name, state, version = "", path, detail, install }) => [
    name,
    state,
    version,
    detail ?? (install ? `To install: ${install}` : (path ?? "")),
  ]);
  const usable = backends.filter(({ state }) => state === "ok").map(({ name }) => name);
  const lack = backends.length && !usable.length ? "install one backend and log in to it" : "mend the problems above";
  return `${table([["CHECK", "STATE", "VERSION", "DETAIL"], ...rows])}\n\n${ready ? `Ready, with ${usable.join(", ")}.` : `Not ready: ${lack}.`}`;
}

export function addDoctor(program: Command): void {
  withExample(program.command("doctor"), "doctor --json")
    .summary("Check the backends, their logins, the sandbox and the config")
    .description("Check the backends, their logins, the sandbox and the config. Exits 1 if deleg8 is not ready.")
    .option("--json", "Print the findings as JSON")
    .action(async ({ json }: { json?: boolean }) => {
      const diagnosis = await diagnose();
      if (!diagnosis.ready) process.exitCode = 1;
      await print(json ? JSON.stringify(diagnosis) : render(diagnosis));
    });
}
