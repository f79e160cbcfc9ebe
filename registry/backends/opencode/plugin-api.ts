/** The parts of OpenCode's plugin interface that the shim uses. */

interface ListedModel {
  id: string;
  variants?: Record<string, unknown>;
  cost: { input: number; output: number };
}

export interface PluginInput {
  directory: string;
  serverUrl: URL;
  client: {
    session: { get(request: object): Promise<{ data: { parentID?: string } }> };
    config: {
      providers(
        request: object,
      ): Promise<{ data: { providers: { id: string; models: Record<string, ListedModel> }[] } }>;
    };
    postSessionIdPermissionsPermissionId(request: object): Promise<unknown>;
  };
}

export interface OpenCodeConfig {
  mcp?: Record<string, object>;
  shell?: string;
  instructions?: string[];
  formatter?: unknown;
  lsp?: unknown;
  snapshot?: boolean;
}

type MessagePart = { sessionID: string } & (
  | { type: "tool"; callID: string; state: { status: string } }
  | {
      type: "step-finish";
      reason: string;
      cost: number;
      tokens: { input: number; output: number; reasoning: number; cache: { read: number; write: number } };
    }
);

type Status = { type: "busy" | "idle" } | { type: "retry"; message: string; attempt: number; next: number };

export type Event =
  | { type: "message.part.updated"; properties: { part: MessagePart } }
  | { type: "message.part.delta"; properties: object }
  | { type: "session.status"; properties: { sessionID: string; status: Status } }
  | {
      type: "session.error";
      properties: { sessionID: string; error?: { data: { statusCode?: number; responseBody?: string } } };
    }
  | { type: "permission.asked"; properties: { sessionID: string; id: string } };

interface HookedTool {
  tool: string;
  sessionID: string;
  callID: string;
}

export interface ToolResult {
  output?: string;
  /** These two are a command's. */
  metadata?: { exit?: number | null; outputPath?: string };
}

export interface Hooks {
  tool: Record<string, unknown>;
  config(config: OpenCodeConfig): Promise<void>;
  event(input: { event: Event }): Promise<void>;
  "tool.execute.before"(call: HookedTool, output: { args: { task_id?: string } }): Promise<void>;
  "shell.env"(call: Partial<HookedTool>, output: { env: Record<string, string> }): Promise<void>;
  "tool.execute.after"(call: HookedTool, result: ToolResult): Promise<void>;
}
