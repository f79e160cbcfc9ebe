import rows from "./catalog.json";
import type { Operation } from "./operations.ts";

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

export interface CatalogEntry extends Pick<Operation, "description" | "effect"> {
  tool?: { summary: string; positional: string[]; example: string };
  inputSchema: { type: "object"; properties: Record<string, Field>; required?: string[] };
}

/**
 * The operations table as plain data, written by `bun run generate`. Clients read this and leave validation to the
 * daemon, which spares each start the loading of zod and the supervisor.
 */
export const catalog = rows as Record<string, CatalogEntry>;
