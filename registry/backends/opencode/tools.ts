import { resolve } from "node:path";
import { z } from "zod";
import type { Env } from "../../schemas/home.ts";
import type { CallEffect } from "../admissions.ts";
import { agentToolInputs } from "../agent-tools.ts";
import { isMarkedReadOnly } from "../mcp-tools.ts";
import { patchedFiles } from "../patch-headers.ts";
import { type McpServer, toolsOf } from "./servers.ts";

/** They neither run code nor write files. A subagent's own calls pass the gate one by one. */
const HARMLESS = new Set([
  "invalid",
  "list_mcp_resource_templates",
  "list_mcp_resources",
  "read_mcp_resource",
  "skill",
  "task",
  "todowrite",
  ...Object.keys(agentToolInputs),
]);

/** OpenCode checks the arguments after the gate, and itself rejects a call that lacks one. */
const text = z.string().catch("");
const Input = z.object({ command: text, workdir: text, filePath: text, path: text, patchText: text });

/** What a call of one of OpenCode's tools would do. */
export function readCall(
  tool: string,
  input: unknown,
  directory: string,
  servers: Record<string, McpServer>,
  env: Env,
): CallEffect {
  if (HARMLESS.has(tool)) return "harmless";
  const { command, workdir, filePath, path, patchText } = Input.parse(input);
  const absolute = (name: string): string => resolve(directory, name);
  const request = JSON.stringify(input);
  switch (tool) {
    case "webfetch":
    case "websearch":
      return { kind: "web", request };
    case "bash":
      return { kind: "command", command, cwd: absolute(workdir) };
    case "write":
    case "edit":
      return { kind: "write", paths: [absolute(filePath)] };
    case "apply_patch":
      return { kind: "write", paths: patchedFiles(patchText).map(absolute) };
    case "read":
      return { kind: "read", paths: [absolute(filePath)] };
    case "glob":
    case "grep":
      return { kind: "read", paths: [absolute(path)] };
  }
  const prefix = (server: string): string => `${server.replace(/[^\w-]/g, "_")}_`;
  const [server] = Object.keys(servers)
    .filter((name) => tool.startsWith(prefix(name)))
    .sort((a, b) => b.length - a.length);
  if (server === undefined) return undefined;
  const readOnly = async (): Promise<boolean> =>
    isMarkedReadOnly(tool, await toolsOf(server, servers[server] ?? {}, directory, env));
  return { kind: "foreign", server, tool: tool.slice(prefix(server).length), readOnly, request };
}
