import type { ExtensionAPI } from "@oh-my-pi/pi-coding-agent";
import { loadLegacyPiModule } from "@oh-my-pi/pi-coding-agent/extensibility/plugins/legacy-pi-compat";

export type Extension = (omp: ExtensionAPI) => void;

const once = globalThis as { deleg8?: Promise<Extension> };

/** omp loads an extension and all its imports afresh for each session, so this one loads the rest by itself, once. */
export default async function extension(omp: ExtensionAPI): Promise<void> {
  once.deleg8 ??= loadLegacyPiModule<{ start(): Promise<Extension> }>(`${import.meta.dir}/start.ts`).then((shim) =>
    shim.start(),
  );
  (await once.deleg8)(omp);
}
