import { join } from "node:path";
import { version } from "../package.json";
import { bunCommand } from "../registry/processes/bun.ts";
import type { Release } from "./protocol.ts";

export const release: Release = { version, command: bunCommand(join(import.meta.dir, "daemon", "main.ts")) };
