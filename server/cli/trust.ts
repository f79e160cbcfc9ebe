import { Refusal } from "../../registry/refusal.ts";
import type { TrackedFile } from "../../registry/schemas/trust.ts";
import { Client } from "../client/client.ts";
import { lines } from "./facts.ts";
import { print } from "./terminal.ts";

const STATES = { new: "not trusted yet", changed: "changed since you trusted it", trusted: "trusted" };

/** As JSON on one line, with every character that does not show spelled out, so that no text can pass for another. */
function literal(value: unknown): string {
  const spelled = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(/(?! )[\p{C}\p{Z}]| {9,}/gu, (text) => text.split("").map(spelled).join(""));
}

function describe({ file, state, settings = {}, error }: TrackedFile): string {
  if (state === "refused") return `Cannot be trusted: ${literal(error)}`;
  const shown = Object.entries(settings).map(([key, value]) => `  ${key}: ${literal(value)}`);
  return lines(`${literal(file)}, ${STATES[state]}:`, shown);
}

export async function trust({ yes }: { yes?: boolean }): Promise<void> {
  const client = new Client({ whole: true });
  const { files } = await client.call("trust", {});
  if (files.length === 0) return print("No config or expert that git tracks here needs your trust.");
  await print(files.map(describe).join("\n\n"));
  if (files.some(({ error }) => error)) process.exitCode = 1;
  const asked = files.flatMap(({ state, digest }) => (digest && state !== "trusted" ? digest : []));
  if (asked.length === 0) return;

  await print("\nThese run something or loosen a limit. A script that they name can change without your being asked.");
  if (!yes && !(process.stdin.isTTY && confirm("Trust them, for this project?")))
    throw new Refusal("untrusted", "Nothing was trusted. Answer y in a terminal, or add --yes.");
  const after = await client.call("trust", { accept: asked });
  const done = new Set(after.files.map(({ state, digest }) => state === "trusted" && digest));
  if (!asked.every((digest) => done.has(digest)))
    throw new Refusal("outdated", "A file changed while you were reading, and was not trusted. Run this again.");
  await print("Trusted, until they change.");
}
