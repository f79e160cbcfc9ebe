import { resolve } from "node:path";
import { z } from "zod";
import { shellQuote } from "../../text.ts";
import type { CallEffect } from "../admissions.ts";
import { agentTools } from "../agent-tools.ts";
import { type ListedTool, mcpCall } from "../mcp-tools.ts";
import type { Permission } from "./protocol.ts";

/** The MCP server with the agents' own tools. */
export const SERVER = "deleg8";

/** The built-in tools that an agent gets. */
export const TOOLS = [
  "Bash",
  "Read",
  "Glob",
  "Grep",
  "Edit",
  "Write",
  "NotebookEdit",
  "WebFetch",
  "WebSearch",
  "Skill",
  "ToolSearch",
];

/** The login, and the way to send messages to the user's other Claude Code sessions. */
const WITHHELD = [
  "ANTHROPIC_API_KEY",
  "ANTHROPIC_AUTH_TOKEN",
  "CLAUDE_CODE_OAUTH_TOKEN",
  "CLAUDE_CODE_MESSAGING_SOCKET",
  "CLAUDE_CODE_MESSAGING_TOKEN",
];

/** Claude Code has checked the arguments by the time it asks. */
const text = z.string().catch("");
const Input = z.object({ command: text, file_path: text, notebook_path: text, path: text, pattern: text });

/** What a call would do. Every call passes here, those of web tools and MCP tools too. */
export function readCall(
  { tool_name, input }: Permission,
  cwd: string,
  mcpTools: () => Promise<ListedTool[]>,
): CallEffect {
  const { command, file_path, notebook_path, path, pattern } = Input.parse(input);
  switch (tool_name) {
    case "Bash":
      return { kind: "command", command, cwd };
    case "Read":
      return { kind: "read", paths: [resolve(cwd, file_path)] };
    case "Grep":
      return { kind: "read", paths: [resolve(cwd, path)] };
    case "Glob":
      // A pattern can name a folder of its own, before its first wildcard.
      return { kind: "read", paths: [resolve(cwd, path, pattern.replace(/[^/]*[*?[{].*/s, ""))] };
    case "Edit":
    case "Write":
      return { kind: "write", paths: [resolve(cwd, file_path)] };
    case "NotebookEdit":
      return { kind: "write", paths: [resolve(cwd, notebook_path)] };
    case "WebFetch":
    case "WebSearch":
      return { kind: "web", request: JSON.stringify(input) };
    case "Skill":
    case "ToolSearch":
      return "harmless";
  }
  const call = mcpCall(tool_name, JSON.stringify(input), mcpTools);
  // Claude Code lists the tools of a user's server of the same name together with these.
  return call?.server === SERVER && agentTools.some(({ name }) => name === call.tool) ? "harmless" : call;
}

/** A line for the shell that Claude Code starts. The command runs in bash, as the gate read it. */
export function wrapped(command: string, wrapper: string[]): string {
  const argv = ["/usr/bin/env", ...WITHHELD.flatMap((name) => ["-u", name]), ...wrapper, "bash", "-c", command];
  return argv.map(shellQuote).join(" ");
}
