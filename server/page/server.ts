import { randomBytes, timingSafeEqual } from "node:crypto";
import { join } from "node:path";
import { z } from "zod";
import { messageOf, problemOf, Refusal } from "../../registry/refusal.ts";
import { parse } from "../../registry/schemas/parse.ts";
import { type Client, NoDaemon } from "../client/client.ts";

const request = z.strictObject({
  operation: z.enum(["overview", "timeline", "inspect", "patch", "report", "attend", "send", "stop", "merge", "undo"]),
  input: z.looseObject({}),
  id: z.uuid().optional(),
});
const SHEETS = ["base.css", "fleet.css", "pane.css"];

const HEADERS = {
  "Content-Security-Policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; " +
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "Referrer-Policy": "no-referrer",
  "Cache-Control": "no-store",
  "X-Content-Type-Options": "nosniff",
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Resource-Policy": "same-origin",
};

interface Clients {
  starting: Client;
  passive: Client;
}

function respond(status: number, body: string, type = "text/plain"): Response {
  return new Response(body, { status, headers: { ...HEADERS, "Content-Type": `${type}; charset=utf-8` } });
}

/** The token travels in each address. A cookie would also go to every other server on 127.0.0.1, an agent's included. */
function whyRefused(http: Request, port: number, token: string): string | undefined {
  const host = http.headers.get("host");
  if (!["127.0.0.1", "localhost"].some((name) => host === new URL(`http://${name}:${port}`).host))
    return `This page is served only as 127.0.0.1:${port}.`;
  const origin = http.headers.get("origin");
  if (origin ? origin !== `http://${host}` : http.method !== "GET")
    return "Only the page itself may make this request.";
  const given = Buffer.from(new URL(http.url).searchParams.get("token") ?? "");
  const isRight = given.length === token.length && timingSafeEqual(given, Buffer.from(token));
  return isRight ? undefined : "Open the link that `deleg8 ui` printed.";
}

async function call(http: Request, { starting, passive }: Clients): Promise<Response> {
  try {
    const { operation, input, id } = parse(request, await http.json(), "request");
    // Only a call with an id may start the daemon. Closing a tab cancels the others, and so never a turn.
    const result = await (id
      ? starting.call(operation, input, { id })
      : passive.call(operation, input, { signal: http.signal }));
    return respond(200, JSON.stringify(result), "application/json");
  } catch (error) {
    return respond(error instanceof NoDaemon ? 503 : 400, JSON.stringify(problemOf(error)), "application/json");
  }
}

async function loadFiles(token: string): Promise<Map<string, [body: string, type: string]>> {
  const path = (name: string): string => join(import.meta.dir, "browser", name);
  const read = (name: string): Promise<string> => Bun.file(path(name)).text();
  const { outputs } = await Bun.build({
    entrypoints: [path("main.tsx")],
    target: "browser",
    jsx: { runtime: "automatic", importSource: "preact", development: false },
  });
  const files = new Map<string, [string, string]>();
  files.set("/", [(await read("index.html")).replaceAll("{token}", token), "text/html"]);
  files.set("/main.js", [(await outputs[0]?.text()) ?? "", "text/javascript"]);
  files.set("/style.css", [(await Promise.all(SHEETS.map(read))).join(""), "text/css"]);
  return files;
}

/** Serves the page until the process ends, and gives its secret link. */
export async function servePage(clients: Clients, port: number): Promise<string> {
  const token = randomBytes(24).toString("base64url");
  const files = await loadFiles(token);
  const fetch = (http: Request, server: Bun.Server<undefined>): Response | Promise<Response> => {
    const refusal = whyRefused(http, Number(server.port), token);
    if (refusal) return respond(403, refusal);
    const { pathname } = new URL(http.url);
    if (http.method === "POST" && pathname === "/call") return call(http, clients);
    const file = files.get(pathname);
    return file ? respond(200, ...file) : respond(404, "There is no such page.");
  };
  try {
    // A shared port would let another process take some of the requests, and the token with them.
    const server = Bun.serve({
      hostname: "127.0.0.1",
      port,
      reusePort: false,
      development: false,
      idleTimeout: 0,
      fetch,
    });
    return `${server.url}?token=${token}`;
  } catch (error) {
    throw new Refusal("in_use", `--port: ${messageOf(error)} Choose another, or leave it out.`, "port");
  }
}
