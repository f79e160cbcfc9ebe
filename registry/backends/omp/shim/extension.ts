import type { ExtensionAPI } from "@oh-my-pi/pi-coding-agent";
import { type Extension, start } from "./start.ts";

/** omp imports an extension afresh for each session, so what a process has only once is kept outside the module. */
const once = globalThis as { deleg8?: Promise<Extension> };

export default async function extension(omp: ExtensionAPI): Promise<void> {
  once.deleg8 ??= start();
  (await once.deleg8)(omp);
}
