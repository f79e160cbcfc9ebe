/**
 * The parts of omp that the shim uses. omp serves these modules to its extensions from its own copy.
 * Try any new one against the real program: importing a module that omp does not serve hangs it.
 */

declare module "@oh-my-pi/pi-coding-agent" {
  export interface Model {
    provider: string;
    id: string;
    reasoning: boolean;
    thinking?: { efforts: string[] };
    cost: { input: number; output: number };
  }

  export type Content = { type: "text"; text: string } | { type: "image"; data: string; mimeType: string };

  export interface AssistantMessage {
    role: "assistant";
    content: Content[];
    stopReason: string;
    errorMessage?: string;
    errorStatus?: number;
    usage: { input: number; output: number; cacheRead: number; cacheWrite: number; cost: { total: number } };
  }

  export interface ToolResult {
    content: Content[];
    isError?: boolean;
  }

  export type SessionEvent =
    | { type: "message_update"; assistantMessageEvent: { type: string; delta: string } }
    | { type: "message_end"; message: AssistantMessage | { role: "user" | "toolResult" } }
    | { type: "tool_execution_start"; toolCallId: string; toolName: string; args: unknown }
    | { type: "agent_start" | "tool_execution_update" }
    | { type: "tool_execution_end"; toolCallId: string; result: ToolResult; isError: boolean };

  export type ToolInput = Record<string, unknown>;
  export type Execute = (id: string, input: ToolInput, signal?: AbortSignal, ...rest: unknown[]) => Promise<ToolResult>;

  export interface Tool {
    name: string;
    mcpServerName?: string;
    mcpToolName?: string;
    execute: Execute;
  }

  export interface SessionInfo {
    id: string;
    path: string;
    cwd: string;
    title?: string;
    firstMessage: string;
    messageCount: number;
    modified: Date;
  }

  export class SessionManager {
    static list(cwd: string): Promise<SessionInfo[]>;
    static listAll(): Promise<SessionInfo[]>;
    static forkFrom(
      path: string,
      cwd: string,
      folder: undefined,
      storage: undefined,
      options: { repairInterruptedTail: boolean; suppressBreadcrumb: boolean },
    ): Promise<SessionManager>;
    getCwd(): string;
    getSessionId(): string;
    getSessionFile(): string;
    appendMessage(message: object): void;
    ensureOnDisk(): Promise<void>;
    flush(): Promise<void>;
    close(): Promise<void>;
  }

  export class ModelRegistry {
    readonly authStorage: { reload(): Promise<void>; credentials?: { reload(): Promise<void> } };
    awaitBackgroundRefresh(): Promise<void>;
    refreshInBackground(): void;
    reapplyModelPolicies(): Promise<void>;
  }

  export interface AgentSession {
    readonly sessionManager: SessionManager;
    readonly extensionRunner: object;
    readonly skills: { name: string; baseDir: string }[];
    readonly model: Model | undefined;
    readonly modelRegistry: ModelRegistry;
    readonly agent: {
      streamFn(...input: unknown[]): unknown;
      prompt(messages: string | { role: string }[], ...rest: unknown[]): Promise<void>;
      appendMessage(message: object): void;
      state: { tools: Tool[] };
    };
    subscribe(listener: (event: SessionEvent) => void): () => void;
    prompt(text: string, options: { images: Content[]; expandPromptTemplates: boolean }): Promise<boolean>;
    sendUserMessage(content: Content[], options: { deliverAs: "steer" }): Promise<void>;
    clearQueue(): { steering: { text: string; images?: Content[] }[] };
    abort(): Promise<void>;
    settleInFlightMessagePersistence(): Promise<void>;
    waitForIdle(): Promise<void>;
    switchSession(path: string, options: { preserveLocalCwd: boolean }): Promise<boolean>;
    getAvailableModels(): Model[];
    setModel(model: Model): Promise<unknown>;
    setThinkingLevel(level: string): void;
    refreshSkills(): Promise<void>;
    refreshMCPTools(tools: Tool[]): Promise<void>;
  }

  export interface ExtensionContext {
    sessionManager: SessionManager;
    models: { resolve(name: string): Model | undefined };
  }

  export interface ExtensionAPI {
    on(
      event: "session_start" | "session_shutdown",
      handler: (event: unknown, context: ExtensionContext) => unknown,
    ): void;
    on(event: "before_agent_start", handler: (event: { systemPrompt: string[] }) => unknown): void;
    registerTool(tool: Tool & { label: string; description: string; parameters: object; loadMode: "essential" }): void;
  }

  export class AgentRegistry {
    static global(): AgentRegistry;
    list(): { id: string; session: AgentSession | null }[];
    unregister(id: string): void;
  }

  /** omp puts one round every tool of every session. */
  export class ExtensionToolWrapper {
    constructor(tool: Tool, runner: object);
    tool: Tool;
    runner: object;
    execute: Execute;
  }

  export class CustomToolLoader {
    load(): Promise<void>;
  }

  export class Settings {
    static readonly instance: Settings;
    get?(key: string): unknown;
    reloadForCwd(cwd: string): Promise<void>;
    cloneForCwd(cwd: string): Promise<Settings>;
  }
}

declare module "@oh-my-pi/pi-coding-agent/capability" {
  export function reset(): void;
}

declare module "@oh-my-pi/pi-coding-agent/config/registry" {
  export function lookup(key: string): { get(settings: object): unknown } | undefined;
}

declare module "@oh-my-pi/pi-coding-agent/extensibility/plugins/legacy-pi-compat" {
  /** Imports a file so that its imports of omp's modules get the running copies. */
  export function loadLegacyPiModule<Module>(path: string): Promise<Module>;
}

declare module "@oh-my-pi/pi-coding-agent/mcp/manager" {
  import type { Tool } from "@oh-my-pi/pi-coding-agent";

  export class MCPManager {
    static instance(): MCPManager | undefined;
    constructor(cwd: string);
    setAuthStorage(storage: object): void;
    setOnToolsChanged(listener: (tools: Tool[]) => unknown): void;
    discoverAndConnect(options: { enableProjectConfig: boolean }): Promise<unknown>;
    connectServers(configs: Record<string, { cwd?: string }>, ...rest: unknown[]): Promise<unknown>;
    getServerInstructions(): Map<string, string>;
    waitForPendingConnections(): Promise<void>;
    getTools(): Tool[];
    disconnectAll(): Promise<void>;
  }
}

declare module "@oh-my-pi/pi-coding-agent/tools/path-utils" {
  export function resolveToCwd(path: string, cwd: string): string;
  export function expandDelimitedPathEntries(paths: string[], cwd: string): Promise<string[]>;
  export function parseSearchPath(path: string): { basePath: string };
}

declare module "@oh-my-pi/pi-coding-agent/tools/plan-mode-guard" {
  export function unwrapHashlineHeaderPath(path: string): string;
}

declare module "@oh-my-pi/pi-utils" {
  export function extractRetryHint(response: Response | undefined, body: string): number | undefined;
}
