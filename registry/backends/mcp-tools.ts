/** A tool as its MCP server lists it. */
export interface ListedTool {
  server: string;
  name: string;
  readOnly: boolean;
}

/**
 * Whether the tool that a backend calls `joined` is marked read-only. Backends join and clean names in their own ways,
 * so only letters and digits count, and two tools that then look alike must both be marked.
 */
export function isMarkedReadOnly(joined: string, tools: ListedTool[]): boolean {
  const flat = (name: string): string => name.toLowerCase().replace(/[^a-z\d]/g, "");
  const found = tools.filter(({ server, name }) => flat(server + name) === flat(joined));
  return found.length > 0 && found.every(({ readOnly }) => readOnly);
}
