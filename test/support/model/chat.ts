import { sse } from "./sse.ts";

const parts = ({ content }) => (typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []));
const textOf = (message) =>
  parts(message)
    .map((part) => part.text ?? "")
    .join("\n");

/** omp and OpenCode name their tools alike, but not the tools' parameters. */
function nativeCall(call, tools) {
  const offered = (name) => tools.find((tool) => tool.function.name.endsWith(name))?.function;
  if (call.shell) return { name: "bash", input: { command: call.shell, description: "a scripted command" } };
  if (call.tool) {
    const exact = tools.some((tool) => tool.function.name === call.tool);
    return { name: exact ? call.tool : (offered(call.tool)?.name ?? call.tool), input: call.input };
  }
  const opencode = tools.some(
    ({ function: { name, parameters } }) => name === "write" && parameters.properties.filePath,
  );
  return { name: "write", input: { [opencode ? "filePath" : "path"]: call.write, content: call.content } };
}

/** OpenAI's chat completions. */
export const chat = {
  path: /\/chat\/completions$/,
  read: ({ model, messages, tools = [], reasoning_effort }, _url, headers) => ({
    model,
    effort: reasoning_effort,
    key: headers.get("authorization")?.replace("Bearer ", ""),
    tools: tools.map((tool) => tool.function.name),
    userMessages: messages.filter(({ role }) => role === "user").map(textOf),
    results: messages.filter(({ role }) => role === "tool").map(textOf),
    images: messages.flatMap(parts).filter(({ type }) => type === "image_url").length,
  }),
  error: ({ error, type = "scripted" }) => ({ error: { message: error, type } }),
  respond({ pieces, calls, tokens: { input, output, cached = 0 }, cut, error, limit }, { model, tools }) {
    const chunk = (delta, finish_reason = null) => ({
      id: "scripted",
      object: "chat.completion.chunk",
      model,
      choices: [{ index: 0, delta, finish_reason }],
    });
    const tool_calls = calls.map((call, index) => {
      const { name, input } = nativeCall(call, tools);
      const id = `call_${crypto.randomUUID().slice(0, 8)}`;
      return { index, id, type: "function", function: { name, arguments: JSON.stringify(input) } };
    });
    const usage = {
      prompt_tokens: input + cached,
      prompt_tokens_details: { cached_tokens: cached },
      completion_tokens: output,
      total_tokens: input + cached + output,
    };
    const text = [chunk({ role: "assistant" }), ...pieces.map((content) => chunk({ content }))];
    if (cut || error) return sse(cut ? text : [...text, chat.error({ error })]);
    return sse([
      ...text,
      ...(calls.length ? [chunk({ tool_calls })] : []),
      { ...chunk({}, limit ? "length" : calls.length ? "tool_calls" : "stop"), usage },
      "[DONE]",
    ]);
  },
};
