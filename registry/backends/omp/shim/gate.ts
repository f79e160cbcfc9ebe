import { AsyncLocalStorage } from "node:async_hooks";
import {
  type AgentSession,
  type Execute,
  ExtensionToolWrapper,
  type Tool,
  type ToolInput,
  type ToolResult,
} from "@oh-my-pi/pi-coding-agent";
import { PROBE } from "../protocol.ts";
import { Call } from "./call.ts";
import { patch } from "./patch.ts";
import { rules } from "./tools.ts";

interface Change {
  path: string;
  moveTo?: string;
  content?: string;
}

type Write = (error: unknown, change: Change) => Promise<{ written: string }>;

interface Editor {
  apply(request: unknown, write: Write): Promise<unknown>;
}

/** Tools that only touch the conversation's own notes, or the network. */
const harmless = new Set(["todo", "think", "web_search", "checkpoint", "rewind", "context_notes", "new_context"]);

const seats = new WeakMap<object, { seat: string; session: AgentSession }>();
const gated = new WeakSet<Tool>();
const current = new AsyncLocalStorage<Call>();

/**
 * omp's `tool_call` event fires for a whole batch before any of it runs, and a command rewritten there is what the model
 * sees later. So the gate stands where each tool runs, in every session of the process. One with no seat runs nothing.
 */
export function installGate(ownTools: string[]): void {
  for (const name of ownTools) harmless.add(name);

  patch(
    ExtensionToolWrapper.prototype,
    "execute",
    (execute) =>
      function (this: ExtensionToolWrapper, ...input: Parameters<Execute>): Promise<ToolResult> {
        const place = seats.get(this.runner);
        if (!place) return Promise.reject(new Error("deleg8 allows no tool in this session."));
        // The inner tool is gated so that the user's own approval rules see the model's command, not its wrapper.
        const { tool } = this;
        if (!gated.has(tool)) patch(tool, "execute", (inner) => guard(tool, inner.bind(tool)));
        gated.add(tool);
        return current.run(new Call(place.seat, place.session, input[2]), () => execute.apply(this, input));
      },
  );

  // The edit tool takes five formats and corrects paths, so only its writes tell what it changes. They are held back
  // until the last is known, so that an edit is refused whole.
  patch(
    nativeEditor(),
    "apply",
    (apply) =>
      async function (this: Editor, request: unknown, write: Write): Promise<unknown> {
        const call = currentCall();
        const changes: Change[] = [];
        const outcome = await apply.call(this, request, async (_, change) => {
          changes.push(change);
          return { written: change.content ?? "" };
        });
        const paths = changes.flatMap(({ path, moveTo }) => (moveTo ? [path, moveTo] : [path]));
        if (paths.length > 0) await call.admit({ kind: "write", paths });
        for (const change of changes) await write(null, change);
        return outcome;
      },
  );
}

/** Importing @oh-my-pi/pi-natives from an extension hangs omp, so this takes the addon that omp has loaded. */
function nativeEditor(): Editor {
  const addon = Object.keys(require.cache).find((path) => /pi_natives.*\.node$/.test(path));
  const editor = require.cache[addon ?? ""]?.exports.EditSession?.prototype;
  if (!editor) throw new Error("deleg8 cannot gate this version of omp's edit tool.");
  return editor;
}

export function gateSession(session: AgentSession, seat: string): void {
  seats.set(session.extensionRunner, { seat, session });
  // omp attaches any file that a prompt names after an `@`, which would be a read that the gate never saw.
  patch(session.agent, "prompt", (prompt) => (messages, ...rest) => {
    const kept = Array.isArray(messages) ? messages.filter(({ role }) => role !== "fileMention") : messages;
    return prompt.call(session.agent, kept, ...rest);
  });
}

/** Sends an unknown tool down the path that the session's tools take. The daemon waits to see it refused. */
export async function proveGate(session: AgentSession): Promise<void> {
  const probe = { name: PROBE, execute: async () => ({ content: [] }) };
  await new ExtensionToolWrapper(probe, session.extensionRunner).execute(PROBE, {}).catch(() => {});
  const stray = session.agent.state.tools.find((tool) => !(tool instanceof ExtensionToolWrapper));
  if (stray) throw new Error(`omp's ${stray.name} tool would get round deleg8's gate. Run \`deleg8 doctor\`.`);
}

function currentCall(): Call {
  const call = current.getStore();
  if (!call) throw new Error("deleg8 allows no change outside a tool call.");
  return call;
}

function guard(tool: Tool, execute: Execute): Execute {
  return async (id, input, ...rest) => {
    const call = currentCall();
    let result: ToolResult;
    try {
      result = await execute(id, await judge(tool, input, call), ...rest);
    } catch (error) {
      const notes = await call.done();
      throw notes.length > 0 ? new Error([(error as Error).message, ...notes].join("\n")) : error;
    }
    const notes = await call.done();
    return { ...result, content: [...result.content, ...notes.map((text) => ({ type: "text" as const, text }))] };
  };
}

/** Gives the input to run the tool with, or throws the reason for the model. */
async function judge({ name, mcpServerName, mcpToolName }: Tool, input: ToolInput, call: Call): Promise<ToolInput> {
  if (mcpServerName) await call.admit({ kind: "foreign", tool: mcpToolName ?? name, server: mcpServerName });
  else if (!harmless.has(name)) {
    return rules.get(name)?.(input, call) ?? call.refuse(`deleg8 cannot tell what omp's ${name} tool would do.`);
  }
  return input;
}
