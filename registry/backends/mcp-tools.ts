import type { Action } from "../gate/contract.ts";

const MCP_TOOL = /^mcp__(.+?)__(.+)$/;

/** A tool as its MCP server lists it. */
export interface ListedTool {
  server: string;
  name: string;
  readOnly: boolean;
}

/**
 * Whether the tool that a backend calls `joined` is marked read-only. Backends join and clean names in their own ways,
 * so only letters and digits count, and two tools that then have the same name must both be marked.
 */
export function isMarkedReadOnly(joined: string, tools: ListedTool[]): boolean {
  const flat = (name: string): string => name.toLowerCase().replace(/[^a-z\d]/g, "");
  const found = tools.filter(({ server, name }) => flat(server + name) === flat(joined));
  return found.length > 0 && found.every(({ readOnly }) => readOnly);
}

/** A call of a tool that is named as Claude Code and Codex name those of MCP servers; else nothing. */
export function mcpCall(
  name: string,
  request: string,
  listTools: () => Promise<ListedTool[]>,
): Extract<Action, { kind: "foreign" }> | undefined {
  const [, server, tool] = MCP_TOOL.exec(name) ?? [];
  const readOnly = async (): Promise<boolean> => isMarkedReadOnly(`${server}${tool}`, await listTools());
  return tool ? { kind: "foreign", server, tool, readOnly, request } : undefined;
}
