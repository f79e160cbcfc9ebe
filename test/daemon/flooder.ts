// An ACP program that sends more than real backends do: they cut a tool's result to a megabyte or less.
// The prompt's last line is "COUNT SIZE": so many tool calls, each with a result of so many characters.
const say = (message) => Bun.write(Bun.stdout, `${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
const update = (update) => say({ method: "session/update", params: { sessionId: "flood", update } });
let cancelled = false;

async function flood(id, { prompt }) {
  const [count, size] = prompt.at(-1).text.split("\n").at(-1).split(" ").map(Number);
  const content = [{ type: "content", content: { type: "text", text: "0123456789".repeat(size / 10) } }];
  cancelled = false;
  for (let index = 0; index < count && !cancelled; index++) {
    const toolCallId = `call ${index}`;
    // The same call over and over would be ended as a loop.
    const rawInput = { index };
    await update({
      sessionUpdate: "tool_call",
      toolCallId,
      title: "think",
      kind: "think",
      status: "in_progress",
      rawInput,
    });
    await update({ sessionUpdate: "tool_call_update", toolCallId, status: "completed", content });
    if (index % 100 === 0) await new Promise(setImmediate);
  }
  await say({ id, result: { stopReason: cancelled ? "cancelled" : "end_turn" } });
}

const results = { initialize: { protocolVersion: 1, agentCapabilities: {} }, "session/new": { sessionId: "flood" } };
for await (const line of console) {
  const { id, method, params } = JSON.parse(line || "{}");
  if (method === "session/prompt") void flood(id, params);
  else if (method === "session/cancel") cancelled = true;
  else if (method && id !== undefined) await say({ id, result: results[method] ?? {} });
}
