import { resolve } from "node:path";
import { z } from "zod";
import { shellQuote } from "../../text.ts";
import type { CallEffect } from "../admissions.ts";
import { type ListedTool, mcpCall } from "../mcp-tools.ts";
import { patchedFiles } from "../patch-headers.ts";
import { SERVER } from "./settings.ts";

/** What the PreToolUse hook sends. `cwd` is the call's own working folder. */
export const ToolUse = z.object({
  tool_use_id: z.string(),
  tool_name: z.string(),
  tool_input: z.unknown(),
  cwd: z.string(),
});
export type ToolUse = z.infer<typeof ToolUse>;
/** What the PostToolUse hook sends. */
export const ToolUsed = ToolUse.pick({ tool_use_id: true });

const Input = z.object({ command: z.string(), path: z.string() }).partial().catch({});

/** They neither run nor write anything. Hooks join a namespace to a tool's name with nothing between. */
const HARMLESS = new Set([
  "update_plan",
  "tool_search",
  "clocksleep",
  "clockcurr_time",
  "list_agent_models",
  "list_mcp_resources",
  "list_mcp_resource_templates",
  "read_mcp_resource",
  "send_user_message_async",
  "send_message_to_user_async",
]);
/** The whole script is one argument, which Linux limits to 128 KiB. */
const LONGEST_COPY = 10_000;
const PATCH_COMMAND = /^\s*(?:cd [^\n;&|<>$`()]+&& *)?apply_?patch *<< *(['"]?)(\w+)\1 *\n/;

/** Codex does not run such a command: it applies the patch itself, after a second hook call for `apply_patch`. */
function isPatch(command: string): boolean {
  const delimiter = PATCH_COMMAND.exec(command)?.[2];
  if (!delimiter) return false;
  const lines = command.trim().split("\n");
  return lines.indexOf(delimiter) === lines.length - 1;
}

export function readToolUse(
  { tool_name: name, tool_input, cwd }: ToolUse,
  mcpTools: () => Promise<ListedTool[]>,
): CallEffect {
  const { command, path } = Input.parse(tool_input);
  if (name === "Bash" && command !== undefined)
    return isPatch(command) ? "harmless" : { kind: "command", command, cwd };
  if (name === "apply_patch" && command !== undefined) {
    return { kind: "write", paths: patchedFiles(command).map((file) => resolve(cwd, file)) };
  }
  if (name === "view_image" && path !== undefined) return { kind: "read", paths: [resolve(cwd, path)] };
  const request = JSON.stringify(tool_input ?? {});
  if (name === "webrun") return { kind: "web", request };
  const call = mcpCall(name, request, mcpTools);
  return call?.server === SERVER || HARMLESS.has(name) ? "harmless" : call;
}

/**
 * A script for the shell that Codex starts. The command runs in bash, as the gate read it. Nothing after `exec` is ever
 * reached: the copy there is for Codex, so that the user's `forbidden` rules still find the command.
 */
export function wrapped(command: string, wrapper: string[]): string {
  // Codex kills a command's process group when the command ends, so `server &` needs a group of its own.
  const argv = [...wrapper, "bash", "-c", 'set -m; bash -c "$0"; exit', command];
  return `exec ${argv.map(shellQuote).join(" ")}\nexit 126\n${command.length <= LONGEST_COPY ? command : ""}`;
}
