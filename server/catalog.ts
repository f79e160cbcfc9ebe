import rows from "./catalog.json";
import type { Tool, ToolName } from "./operations.ts";

export type { HasDryRun, InputOf, OperationName, ResultOf, ToolName } from "./operations.ts";

export interface Field {
  type?: string;
  description?: string;
  enum?: string[];
  default?: unknown;
  items?: Field;
  anyOf?: Field[];
  properties?: Record<string, Field>;
  required?: string[];
}

export interface CatalogEntry extends Pick<Tool, "description" | "effect" | "tool"> {
  inputSchema: { type: "object"; properties: Record<string, Field>; required?: string[] };
}

/**
 * The table of tools as plain data, written by `bun run generate`. Clients read this and leave validation to the
 * daemon, which spares each start the loading of zod and the supervisor.
 */
export const catalog = rows as Record<ToolName, CatalogEntry>;
export const toolNames = Object.keys(catalog) as ToolName[];
export const isTool = (name: string): name is ToolName => Object.hasOwn(catalog, name);
