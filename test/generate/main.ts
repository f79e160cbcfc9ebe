import { join } from "node:path";
import { packageRoot } from "../support/scratch.ts";
import { catalogText } from "./catalog.ts";

/** The files that are made from the schemas, by path. */
export const generated = { "server/catalog.json": catalogText };

if (import.meta.main) {
  for (const [path, make] of Object.entries(generated)) await Bun.write(join(packageRoot, path), make());
}
