import { sse } from "./sse.ts";

const parts = (content) => (typeof content === "string" ? [{ text: content }] : (content ?? []));
const textOf = (content) =>
  parts(content)
    .map((part) => part.text ?? "")
    .join("\n");
const newId = (prefix) => `${prefix}_${crypto.randomUUID().slice(0, 8)}`;

/** Codex offers tools in `tools` or as input items, alone or in namespaces. */
function offered({ tools = [], input }) {
  return [...tools, ...input.flatMap((item) => item.tools ?? [])].flatMap((tool) =>
    tool.type === "namespace" ? tool.tools.map((inner) => ({ ...inner, namespace: tool.name })) : [tool],
  );
}

/** In code mode the model has one tool, `exec`, whose description lists those that its JavaScript can call. */
const nested = ({ name, description }) =>
  name === "exec" ? [...description.matchAll(/^### `(\w+)`/gm)].map(([, inner]) => inner) : [];

function patch({ write, content }) {
  const lines = content.replace(/\n$/, "").split("\n");
  return ["*** Begin Patch", `*** Add File: ${write}`, ...lines.map((line) => `+${line}`), "*** End Patch"].join("\n");
}

function callItem(call, tools) {
  let [name, input] = [call.tool, call.input ?? {}];
  if (call.shell) [name, input] = ["exec_command", { cmd: call.shell, yield_time_ms: 30_000 }];
  if (call.write) [name, input] = ["apply_patch", patch(call)];
  const direct = tools.find((tool) => tool.name === name);
  if (!direct && tools.some((tool) => tool.name === "exec")) {
    const find = `ALL_TOOLS.find(({ name }) => name.endsWith(${JSON.stringify(name)}))?.name ?? ${JSON.stringify(name)}`;
    const script = `const result = await tools[${find}](${JSON.stringify(input)});
      text(result?.output ?? result?.content?.map((part) => part.text).join("\\n") ?? result);`;
    return { type: "custom_tool_call", call_id: newId("call"), name: "exec", input: script };
  }
  const item = { call_id: newId("call"), name, namespace: call.namespace ?? direct?.namespace };
  if (typeof input === "string") return { ...item, type: "custom_tool_call", input };
  return { ...item, type: "function_call", arguments: JSON.stringify(input) };
}

/** OpenAI's Responses API, as Codex speaks it. A patch always ends a file with a line break. */
export const responses = {
  path: /\/responses$/,
  read: (body, _url, headers) => ({
    model: body.model,
    effort: body.reasoning?.effort,
    key: headers.get("authorization")?.replace("Bearer ", ""),
    tools: offered(body).flatMap((tool) => [tool.name ?? tool.type, ...nested(tool)]),
    userMessages: body.input.filter(({ role }) => role === "user").map(({ content }) => textOf(content)),
    results: body.input.filter(({ type }) => /call_output$/.test(type)).map(({ output }) => textOf(output)),
    images: body.input.flatMap(({ content }) => parts(content)).filter(({ type }) => type === "input_image").length,
  }),
  error: ({ error, type = "scripted" }) => ({ error: { message: error, type, code: type } }),
  respond({ pieces, calls, tokens: { input, output, cached = 0 }, cut, error, limit }, body) {
    const id = newId("resp");
    const message = { type: "message", role: "assistant", id: newId("msg"), content: [] };
    const done = (item) => ({ type: "response.output_item.done", item });
    const text = [
      { type: "response.output_item.added", item: message },
      ...pieces.map((delta) => ({ type: "response.output_text.delta", item_id: message.id, delta })),
      done({ ...message, content: [{ type: "output_text", text: pieces.join("") }] }),
    ];
    const usage = {
      input_tokens: input + cached,
      input_tokens_details: { cached_tokens: cached },
      output_tokens: output,
      total_tokens: input + cached + output,
    };
    const created = { type: "response.created", response: { id } };
    const failed = { type: "response.failed", response: { id, error: { code: "server_error", message: error } } };
    if (cut || error) return sse([created, ...text.slice(0, -1), ...(cut ? [] : [failed])]);
    return sse([
      created,
      ...(pieces.length ? text : []),
      ...calls.map((call) => done(callItem(call, offered(body)))),
      limit
        ? { type: "response.incomplete", response: { id, usage, incomplete_details: { reason: "max_output_tokens" } } }
        : { type: "response.completed", response: { id, usage } },
    ]);
  },
};
