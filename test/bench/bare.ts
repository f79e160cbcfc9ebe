import { readMessages, writeMessage } from "../../registry/backends/json-lines.ts";
import { logTo } from "../../registry/log.ts";
import { startProcess } from "../../registry/processes/start.ts";

/** The least that drives each backend's own protocol: no gate, no store, no shim. */

logTo(() => {});

function start([program, ...args], { project, env }, more = {}) {
  const child = startProcess([Bun.which(program, { PATH: env.PATH }), ...args], project, { ...env, ...more });
  const waiters = new Set();
  void (async () => {
    for await (const frame of readMessages(child)) {
      for (const waiter of waiters) if (waiter.test(frame) && waiters.delete(waiter)) waiter.resolve(frame);
    }
  })();
  const next = (test) => new Promise((resolve) => waiters.add({ test, resolve }));
  let lastId = 0;
  async function request(method, params) {
    const id = ++lastId;
    const answer = next((frame) => frame.id === id && !frame.method);
    writeMessage(child, { jsonrpc: "2.0", id, method, params });
    const { result, error } = await answer;
    if (error) throw new Error(`${program} ${method}: ${JSON.stringify(error)}`);
    return result;
  }
  return { next, request, send: (frame) => writeMessage(child, frame), handle: { pid: child.pid, end: child.end } };
}

async function acp(argv, world, env) {
  const { request, handle } = start(argv, world, env);
  await request("initialize", { protocolVersion: 1, clientCapabilities: {} });
  const { sessionId } = await request("session/new", { cwd: world.project, mcpServers: [] });
  return { ...handle, turn: (text) => request("session/prompt", { sessionId, prompt: [{ type: "text", text }] }) };
}

export const bare = {
  async omp(world) {
    const { next, send, handle } = start(["omp", "--mode", "rpc"], world);
    await next(({ type }) => type === "ready");
    const turn = (message) => {
      send({ type: "prompt", message });
      return next(({ type, isTerminal }) => type === "agent_end" && isTerminal !== false);
    };
    return { ...handle, turn };
  },
  async codex(world) {
    const { next, send, request, handle } = start(["codex", "app-server"], world);
    await request("initialize", { clientInfo: { name: "bare", version: "1" } });
    send({ method: "initialized" });
    const { thread } = await request("thread/start", {
      cwd: world.project,
      approvalPolicy: "never",
      sandbox: "workspace-write",
    });
    const turn = (text) =>
      Promise.all([
        next(({ method }) => method === "turn/completed"),
        request("turn/start", { threadId: thread.id, input: [{ type: "text", text }] }),
      ]);
    return { ...handle, turn };
  },
  gemini: (world) =>
    acp(["gemini", "--acp", "--approval-mode=yolo"], world, {
      GEMINI_CLI_TRUST_WORKSPACE: "true",
      GEMINI_CLI_NO_RELAUNCH: "true",
    }),
  opencode: (world) => acp(["opencode", "acp"], world, { OPENCODE_SERVER_PASSWORD: crypto.randomUUID() }),
  async claude(world) {
    const formats = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"];
    const { next, send, handle } = start(["claude", "-p", ...formats, "--allowedTools", "Grep"], world);
    const turn = (content) => {
      send({ type: "user", message: { role: "user", content } });
      return next(({ type }) => type === "result");
    };
    return { ...handle, turn };
  },
};
