import { sse } from "./sse.ts";

const STATUS_NAMES = { 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 429: "RESOURCE_EXHAUSTED" };

const declared = (tools = []) => tools.flatMap((tool) => tool.functionDeclarations ?? []).map(({ name }) => name);

/** Google's client cannot read an event that holds a bare line separator. */
const serialise = (event) => JSON.stringify(event).replaceAll("\u2028", "\\u2028").replaceAll("\u2029", "\\u2029");

function nativeCall(call, offered) {
  if (call.shell) return { name: "run_shell_command", args: { command: call.shell } };
  if (call.write) return { name: "write_file", args: { file_path: call.write, content: call.content } };
  const name = offered.includes(call.tool) ? call.tool : offered.find((name) => name.endsWith(call.tool));
  return { name: name ?? call.tool, args: call.input };
}

/** Google's generateContent. */
export const gemini = {
  path: /:(streamGenerateContent|generateContent|countTokens)$/,
  read({ contents, tools }, url, headers) {
    const fromUser = contents.filter(({ role }) => role === "user");
    const parts = fromUser.flatMap(({ parts }) => parts);
    const responses = parts.flatMap(({ functionResponse }) => functionResponse?.response ?? []);
    return {
      model: url.pathname.match(/models\/(.*):/)[1],
      key: headers.get("x-goog-api-key"),
      tools: declared(tools),
      // Gemini CLI joins messages that follow each other, and gives each a part.
      userMessages: parts.flatMap(({ text }) => text ?? []),
      results: responses.map(({ output, error }) => output ?? error),
      images: parts.filter(({ inlineData }) => inlineData).length,
    };
  },
  error({ status, error, headers }) {
    const wait = new Headers(headers).get("retry-after");
    const details = wait ? [{ "@type": "type.googleapis.com/google.rpc.RetryInfo", retryDelay: `${wait}s` }] : [];
    return { error: { code: status, message: error, status: STATUS_NAMES[status] ?? "INTERNAL", details } };
  },
  respond(
    { pieces, calls, tokens: { input, output, cached = 0 }, cut, error, limit },
    { tools, generationConfig },
    url,
  ) {
    if (url.pathname.endsWith(":countTokens")) return Response.json({ totalTokens: input });
    const usageMetadata = {
      promptTokenCount: input + cached,
      cachedContentTokenCount: cached,
      candidatesTokenCount: output,
      totalTokenCount: input + cached + output,
    };
    const chunk = (parts, finishReason) => ({ candidates: [{ content: { role: "model", parts }, finishReason }] });
    const last = (parts) => ({ ...chunk(parts, limit ? "MAX_TOKENS" : "STOP"), usageMetadata });
    if (url.pathname.endsWith(":generateContent")) {
      // Gemini CLI asks again until a question of its own is answered in JSON.
      const json = generationConfig?.responseMimeType === "application/json";
      return Response.json(last([{ text: json ? "{}" : pieces.join("") }]));
    }
    const functionCalls = calls.map((call) => ({ functionCall: nativeCall(call, declared(tools)) }));
    const ending = error ? gemini.error({ status: 500, error }) : last(functionCalls);
    return sse([...pieces.map((text) => chunk([{ text }])), ...(cut ? [] : [ending])].map(serialise));
  },
};
