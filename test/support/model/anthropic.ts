import { sse } from "./sse.ts";

const blocks = ({ content }) => (typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []));
const textOf = (message) =>
  blocks(message)
    .flatMap((block) => block.text ?? [])
    .join("\n");

function nativeCall(call, tools) {
  if (call.shell) return { name: "Bash", input: { command: call.shell } };
  if (call.write) return { name: "Write", input: { file_path: call.write, content: call.content } };
  const offered = tools.find(({ name }) => name.endsWith(`__${call.tool}`));
  return { name: offered?.name ?? call.tool, input: call.input };
}

/** Anthropic's messages, as Claude Code speaks them. An MCP tool is called by its short name. */
export const anthropic = {
  path: /\/v1\/messages$/,
  read: ({ model, messages, tools = [] }, _url, headers) => ({
    model,
    key: headers.get("x-api-key"),
    tools: tools.map(({ name }) => name),
    userMessages: messages.filter(({ role }) => role !== "assistant").map(textOf),
    results: messages
      .flatMap(blocks)
      .filter(({ type }) => type === "tool_result")
      .map(textOf),
    images: messages.flatMap(blocks).filter(({ type }) => type === "image").length,
  }),
  error: ({ error }) => ({ type: "error", error: { type: "api_error", message: error } }),
  respond({ pieces, calls, tokens }, { model, tools }) {
    const said = { start: { type: "text", text: "" }, deltas: pieces.map((text) => ({ type: "text_delta", text })) };
    const called = calls.map((call) => {
      const { name, input } = nativeCall(call, tools);
      return {
        start: { type: "tool_use", id: `toolu_${crypto.randomUUID().slice(0, 8)}`, name, input: {} },
        deltas: [{ type: "input_json_delta", partial_json: JSON.stringify(input) }],
      };
    });
    const usage = { input_tokens: tokens.input, output_tokens: tokens.output };
    const message = { id: `msg_${crypto.randomUUID()}`, type: "message", role: "assistant", model, content: [], usage };
    return sse([
      { type: "message_start", message },
      ...[...(pieces.length ? [said] : []), ...called].flatMap(({ start, deltas }, index) => [
        { type: "content_block_start", index, content_block: start },
        ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
        { type: "content_block_stop", index },
      ]),
      { type: "message_delta", delta: { stop_reason: calls.length ? "tool_use" : "end_turn" }, usage },
      { type: "message_stop" },
    ]);
  },
};
