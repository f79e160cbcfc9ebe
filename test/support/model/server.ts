import { wires } from "./wires.ts";

/**
 * A model on loopback that follows scripts.
 *
 * `script(...steps)` gives a tag to put in a prompt. Each request whose newest tag is that one takes the script's next
 * step; past the end the model says "done", or repeats the last step if that is a failure, since backends retry.
 * A step is a string to say, a reply, or a function from the request to either, which may wait.
 *
 * A reply:   { text, pieces, calls: [{ shell } | { write, content } | { tool, input }], tokens: { input, output, cached } }
 *            with `cut: true` the stream ends after the text, with `error` an error event follows the text, and with
 *            `limit: true` the reply ends at the model's limit of tokens. `input` leaves out the `cached` tokens;
 *            or { status, error, type, headers } for an HTTP failure; or { page } for a web page in place of a reply
 * A request: { model, effort, key, tools, prompt (the newest user message), results (tool results, oldest first),
 *              images (a count), text (the whole body) }
 */
export function startModel() {
  const scripts = new Map();
  const requests = [];

  async function replyTo(request, userMessages) {
    const tag = userMessages.findLast((text) => TAG.test(text))?.match(new RegExp(TAG, "g"));
    const script = scripts.get(tag?.at(-1));
    if (request.model === model.refusing) return { status: 402, error: "Out of credit" };
    // Requests with no tools are a backend's own business, such as naming the conversation.
    if (request.tools.length === 0) return "untitled";
    if (model.recording) requests.push(request);
    const last = script?.steps.at(-1);
    const step =
      script?.steps[script.next++] ??
      (last?.status || last?.error || last?.cut || last?.limit || last?.page ? last : model.otherwise);
    return typeof step === "function" ? await step(request) : step;
  }

  const server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    idleTimeout: 0,
    maxRequestBodySize: 2 ** 29,
    async fetch(http) {
      const url = new URL(http.url);
      const wire = wires.find(({ path }) => path.test(url.pathname));
      if (!wire || http.method !== "POST") return new Response("not found", { status: 404 });
      const text = await http.text();
      const body = JSON.parse(text);
      const { userMessages, ...read } = wire.read(body, url, http.headers);
      const request = { ...read, prompt: userMessages.at(-1) ?? "", text };
      const step = await replyTo(request, userMessages);
      const reply = typeof step === "string" ? { text: step } : step;
      if (reply.page) return new Response(reply.page, { headers: { "content-type": "text/html" } });
      if (reply.status) return Response.json(wire.error(reply), { status: reply.status, headers: reply.headers });
      const whole = { calls: [], tokens: { input: 100, output: 10 }, ...reply, pieces: split(reply) };
      return wire.respond(whole, body, url);
    },
  });

  const model = {
    url: `http://127.0.0.1:${server.port}`,
    requests,
    recording: true,
    /** A model that refuses every request, a backend's own too. */
    refusing: undefined,
    /** The step for a request that no script covers. */
    otherwise: "done",
    script(...steps) {
      const tag = `[script ${scripts.size + 1}]`;
      scripts.set(tag, { steps, next: 0 });
      return tag;
    },
    stop: () => server.stop(true),
  };
  return model;
}

const TAG = /\[script \d+\]/;

function split({ text = "", pieces = 1 }) {
  const characters = [...text];
  const size = Math.ceil(characters.length / pieces);
  const count = size && Math.ceil(characters.length / size);
  return Array.from({ length: count }, (_, index) => characters.slice(index * size, (index + 1) * size).join(""));
}

export const shell = (command) => ({ calls: [{ shell: command }] });
export const write = (path, content) => ({ calls: [{ write: path, content }] });
export const tool = (name, input) => ({ calls: [{ tool: name, input }] });

/** A step that keeps the model silent: `reached` resolves when it is asked, and `release(reply)` lets it answer. */
export function hold() {
  const asked = Promise.withResolvers();
  const answer = Promise.withResolvers();
  const step = (request) => {
    asked.resolve(request);
    return answer.promise;
  };
  return Object.assign(step, { reached: asked.promise, release: (reply = "released") => answer.resolve(reply) });
}
