import { sse } from "./sse.ts";

const blocks = ({ content }) => (typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []));
const textOf = (message) =>
  blocks(message)
    .flatMap((block) => block.text ?? [])
    .join("\n");

function nativeCall(call, body) {
  if (call.shell) return { name: "Bash", input: { command: call.shell } };
  if (call.write) return { name: "Write", input: { file_path: call.write, content: call.content } };
  const offered = body.tools.find(({ name }) => name.endsWith(`__${call.tool}`))?.name;
  // Tool search offers a tool only by its name, in a message. Claude Code runs it even if it was never looked up.
  const deferred = () => body.messages.map(textOf).join("\n").match(`mcp__\\S+__${call.tool}\\b`)?.[0];
  return { name: offered ?? deferred() ?? call.tool, input: call.input };
}

const ERROR_TYPES = {
  400: "invalid_request_error",
  401: "authentication_error",
  429: "rate_limit_error",
  529: "overloaded_error",
};

/** Anthropic's messages, as Claude Code speaks them. An MCP tool is called by its short name. */
export const anthropic = {
  path: /\/v1\/messages$/,
  read: ({ model, messages, tools = [], output_config }, _url, headers) => ({
    model,
    effort: output_config?.effort,
    key: headers.get("x-api-key"),
    tools: tools.map(({ name }) => name),
    userMessages: messages.filter(({ role }) => role === "user").map(textOf),
    results: messages
      .flatMap(blocks)
      .filter(({ type }) => type === "tool_result")
      .map(textOf),
    images: messages.flatMap(blocks).filter(({ type }) => type === "image").length,
  }),
  error: ({ status, error }) => ({
    type: "error",
    error: { type: ERROR_TYPES[status] ?? "api_error", message: error },
  }),
  respond({ pieces, calls, tokens, limit, cut, error }, body) {
    const said = pieces.length ? [{ type: "text", text: pieces.join("") }] : [];
    const called = calls.map((call) => ({
      type: "tool_use",
      id: `toolu_${crypto.randomUUID().slice(0, 8)}`,
      ...nativeCall(call, body),
    }));
    const content = [...said, ...called];
    const stop_reason = limit ? "max_tokens" : calls.length ? "tool_use" : "end_turn";
    const usage = { input_tokens: tokens.input, output_tokens: tokens.output, cache_read_input_tokens: tokens.cached };
    const message = { id: `msg_${crypto.randomUUID()}`, type: "message", role: "assistant", model: body.model, usage };
    if (!body.stream && (cut || error))
      return Response.json(anthropic.error({ error: error ?? "The stream ended" }), { status: 500 });
    if (!body.stream) return Response.json({ ...message, content, stop_reason });

    const events = content.flatMap((block, index) => {
      const [empty, deltas] =
        block.type === "text"
          ? [{ text: "" }, pieces.map((text) => ({ type: "text_delta", text }))]
          : [{ input: {} }, [{ type: "input_json_delta", partial_json: JSON.stringify(block.input) }]];
      return [
        { type: "content_block_start", index, content_block: { ...block, ...empty } },
        ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
        { type: "content_block_stop", index },
      ];
    });
    const start = { type: "message_start", message: { ...message, content: [] } };
    if (cut || error) return sse([start, ...events.slice(0, -1), ...(error ? [anthropic.error({ error })] : [])]);
    return sse([start, ...events, { type: "message_delta", delta: { stop_reason }, usage }, { type: "message_stop" }]);
  },
};
