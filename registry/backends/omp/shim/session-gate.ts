import type { AgentSession, CustomTool, ExtensionAPI, ToolDefinition } from "@oh-my-pi/pi-coding-agent";
import { messageOf } from "../../../refusal.ts";
import type { AgentTool } from "../../contract.ts";
import { Terminals } from "./terminals.ts";
import { ask, report } from "./to-daemon.ts";
import { type GatedCall, HARMLESS, RULES } from "./tools.ts";

type ToolResult = Awaited<ReturnType<ToolDefinition["execute"]>>;

/** All of omp's tools that an agent may have. One that a newer omp adds is off until it has a rule. */
export const TOOL_NAMES: string[] = [...RULES.keys(), ...HARMLESS];

/**
 * Puts the gate before each tool of one session. omp's `tool_call` event is not enough: it fires for a whole batch
 * before any of it runs, and a command rewritten there is what the model sees later. So each tool is registered again
 * under its own name, and asks the gate at the moment that it runs.
 */
export class SessionGate {
  #omp!: ExtensionAPI;
  #session!: AgentSession;
  #terminals!: Terminals;
  #dropsMentions = false;

  constructor(
    private readonly conversation: number,
    private readonly ownTools: AgentTool[],
  ) {}

  /** The session's only extension. */
  extend(omp: ExtensionAPI): void {
    const { conversation } = this;
    this.#omp = omp;
    for (const { name, description, parameters } of this.ownTools) {
      const execute = async (_: string, input: unknown, signal?: AbortSignal): Promise<ToolResult> => {
        const { text } = await ask({ method: "tool", conversation, name, input }, signal);
        return { content: [{ type: "text", text }] };
      };
      omp.registerTool(
        gated<ToolDefinition>({ name, label: name, description, parameters, loadMode: "essential" }, execute),
      );
    }
    omp.on("tool_call", async ({ toolName }) => {
      if (this.#passesGate(toolName)) return undefined;
      const reason = `deleg8 cannot tell what omp's ${toolName} tool would do.`;
      return { block: true, reason: (await ask({ method: "refuse", conversation, reason })).text };
    });
  }

  /** Rejects unless every tool that is left on passes the gate. */
  async install(session: AgentSession): Promise<void> {
    this.#session = session;
    this.#terminals = new Terminals(session, () => report(this.conversation, { type: "alive" }));
    if (session.getToolByName("edit") && !session.getToolByName("edit")?.openArgStream) {
      throw new Error("deleg8 cannot tell which files this omp's edit tool would change.");
    }
    const names = session.getActiveToolNames().filter((name) => RULES.has(name) || this.#passesGate(name));
    // omp would write its system prompt again for each active tool that is replaced.
    await session.setActiveToolsByName([]);
    for (const name of names) {
      const [rule, tool] = [RULES.get(name), session.getToolByName(name)];
      if (!rule || !tool) continue;
      const execute: ToolDefinition["execute"] = (_, input, signal, onUpdate, { invokeTool }) =>
        this.#run(signal, async (call) => {
          if (!invokeTool) throw new Error(`omp has no ${name} tool of its own.`);
          return await invokeTool(await rule(Object(input), call, tool), { signal, onUpdate });
        });
      this.#omp.registerTool(gated<ToolDefinition>(tool, execute));
    }
    await session.setActiveToolsByName(names);
    const stray = session.getActiveToolNames().find((name) => !this.#passesGate(name));
    if (stray) throw new Error(`omp's ${stray} tool would get round deleg8's gate. Run \`deleg8 doctor\`.`);
  }

  /** Every tool of the user's MCP servers passes here. */
  mcpTool(tool: CustomTool): CustomTool {
    const execute: CustomTool["execute"] = (id, input, onUpdate, context, signal) =>
      this.#run(signal, async (call) => {
        // omp has no public way to the server's own description of a tool.
        const readOnly = Object(tool).tool?.annotations?.readOnlyHint === true;
        const names = { tool: tool.mcpToolName ?? tool.name, server: tool.mcpServerName ?? "" };
        await call.admit({ kind: "foreign", ...names, readOnly, request: JSON.stringify(input) });
        return await tool.execute(id, input, onUpdate, context, signal);
      });
    return gated(tool, execute);
  }

  /**
   * omp attaches any file that a prompt names after an `@`, which would be a read that the gate never saw. This is put
   * off until it is needed, since omp copies the whole conversation for each `context` event.
   */
  dropMentionedFiles(): void {
    if (this.#dropsMentions) return;
    this.#dropsMentions = true;
    const since = Date.now();
    this.#omp.on("context", ({ messages }) => ({
      messages: messages.filter((message) => message.role !== "fileMention" || message.timestamp < since),
    }));
    // What is stored would reach the model later, in a summary or after a restart.
    this.#session.agent.subscribe((event) => {
      if (event.type === "message_start" && event.message.role === "fileMention") event.message.files.length = 0;
    });
  }

  #passesGate(name: string): boolean {
    return HARMLESS.includes(name) || Object(this.#session.getToolByName(name)).asksGate === true;
  }

  /** Runs one call, tells the gate when it has ended, and adds the gate's note to what the model gets. */
  async #run(signal: AbortSignal | undefined, work: (call: GatedCall) => Promise<ToolResult>): Promise<ToolResult> {
    const { conversation } = this;
    const id = crypto.randomUUID();
    const done = async (): Promise<string | undefined> => {
      this.#terminals.forget(id);
      return (await ask({ method: "done", conversation, call: id })).text;
    };
    const result = await work({
      cwd: this.#session.sessionManager.getCwd(),
      skills: this.#session.skills,
      admit: async (action) => {
        const admission = await ask({ method: "admit", conversation, call: id, action }, signal);
        if (!admission.allowed) throw new Error(admission.reason);
        return admission.wrapper;
      },
      lineFor: (command) => this.#terminals.admit(id, command),
      refuse: async (reason) => {
        throw new Error((await ask({ method: "refuse", conversation, reason })).text);
      },
    }).catch(async (error) => {
      const note = await done();
      throw note ? new Error(`${messageOf(error)}\n${note}`) : error;
    });
    const note = await done();
    return note ? { ...result, content: [...result.content, { type: "text", text: note }] } : result;
  }
}

/**
 * The same tool with another `execute`. It inherits the rest, since omp words some tools anew for each model, but not
 * the two ways in which omp starts work on a call before it runs.
 */
function gated<Tool>(tool: object, execute: unknown): Tool {
  const own = { execute, asksGate: true, openArgStream: undefined, speculation: undefined };
  return Object.create(tool, Object.getOwnPropertyDescriptors(own));
}
