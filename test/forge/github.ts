import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import Ajv from "ajv";
import { packageRoot } from "../support/scratch.ts";

// A stand-in for GitHub Enterprise on loopback. Each request and answer is held to GitHub's description of its API.

const file = join(packageRoot, "test/node_modules/@octokit/openapi/generated/ghes-3.19.json");
// Ajv takes OpenAPI's `nullable` only beside a `type`, and not beside an `enum`.
const description = JSON.parse(readFileSync(file, "utf8"), (_, value) => {
  if (typeof value?.nullable !== "boolean") return value;
  const { nullable, ...rest } = value;
  return nullable ? { anyOf: [rest, { type: "null" }] } : rest;
});
const options = { strict: false, validateFormats: false, validateSchema: false, allErrors: true };
const components = { components: { schemas: description.components.schemas } };
const [exact, fromText] = [new Ajv(options), new Ajv({ ...options, coerceTypes: true })];
const validators = new Map();
const resolved = (part) =>
  part.$ref
    ?.split("/")
    .slice(1)
    .reduce((within, key) => within[key], description) ?? part;
const example = (name) => description.components.examples[name].value;

function hold(what, schema, value, ajv = exact) {
  const validate = validators.getOrInsertComputed(schema, () => ajv.compile({ ...schema, ...components }));
  if (!validate(value)) throw new Error(`${what}: ${ajv.errorsText(validate.errors)}`);
}

/** It becomes the project's `origin`. */
export function startGitHub({ root, env, git }) {
  const [key, cert, bare] = ["key.pem", "cert.pem", "me/project.git"].map((name) => join(root, name));
  const subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1", "-nodes", "-days", "1"];
  execFileSync("openssl", ["req", "-x509", "-newkey", "rsa:2048", ...subject, "-keyout", key, "-out", cert], {
    stdio: "ignore",
  });
  execFileSync("git", ["init", "-q", "--bare", "-b", "main", bare], { env });
  const tip = (branch) => execFileSync("git", ["-C", bare, "rev-parse", branch], { env, encoding: "utf8" }).trim();
  const self = {
    cert,
    token: `gho_${crypto.randomUUID().replaceAll("-", "")}`,
    isDown: false,
    pulls: [],
    /** By commit. */
    checkRuns: {},
    /** By job. */
    logs: {},
    /** The API's requests, and those for logs, which are served from another origin. */
    requests: [],
    logRequests: [],
    /** What did not fit the description. */
    faults: [],
    /** Each may give a response in place of the stand-in's: before a request is carried out, or after. */
    before() {},
    after() {},
  };

  function pullView(
    { number, head, base, headSha = tip(head), baseSha = tip(base), ...fields },
    template = example("pull-request"),
  ) {
    const repo = { ...template.base.repo, owner: { ...template.base.repo.owner, login: "me" } };
    return {
      ...{ ...template, number, html_url: `${self.site}/me/project/pull/${number}`, merged_at: null },
      // The labels and teams of the example do not fit the description itself.
      ...{ labels: [], requested_teams: [], ...fields },
      head: { ...template.head, ref: head, sha: headSha, repo },
      base: { ...template.base, ref: base, sha: baseSha, repo },
    };
  }
  const paged = (list, { page = 1, per_page = 30 }) => list.slice((page - 1) * per_page, page * per_page);
  const routes = {
    "get /repos/{owner}/{repo}/pulls": ({ head, state = "open", ...query }) => {
      const found = self.pulls.filter((pull) => `me:${pull.head}` === head && [pull.state, "all"].includes(state));
      return [
        200,
        paged(found.toReversed(), query).map((pull) => pullView(pull, example("pull-request-simple-items")[0])),
      ];
    },
    "post /repos/{owner}/{repo}/pulls": (_, fields) => {
      if (self.pulls.some(({ head, state }) => head === fields.head && state === "open"))
        return [422, { message: "Validation Failed", documentation_url: "" }];
      self.pulls.push({
        ...fields,
        number: self.pulls.length + 1,
        state: "open",
        created_at: new Date().toISOString(),
      });
      return [201, pullView(self.pulls.at(-1))];
    },
    "get /repos/{owner}/{repo}/pulls/{pull_number}": ({ pull_number }) => [200, pullView(self.pulls[pull_number - 1])],
    "patch /repos/{owner}/{repo}/pulls/{pull_number}": ({ pull_number }, fields) => [
      200,
      pullView(Object.assign(self.pulls[pull_number - 1], fields)),
    ],
    "get /repos/{owner}/{repo}/commits/{ref}/status": () => [200, example("combined-commit-status")],
    "get /repos/{owner}/{repo}/commits/{ref}/check-runs": ({ ref, ...query }) => {
      const [template] = example("check-run-paginated").check_runs;
      const all = (self.checkRuns[ref] ?? []).map(({ app = "github-actions", ...run }) => ({
        ...template,
        ...run,
        app: { ...template.app, slug: app },
      }));
      return [200, { total_count: all.length, check_runs: paged(all, query) }];
    },
    "get /repos/{owner}/{repo}/actions/jobs/{job_id}/logs": ({ job_id }) => [
      302,
      undefined,
      { location: `${storage.url}${job_id}` },
    ],
  };

  async function answer(request, url) {
    for (const [route, handle] of Object.entries(routes)) {
      const [method, path] = route.split(" ");
      const inPath = new RegExp(`^/api/v3${path.replace(/\{(\w+)\}/g, "(?<$1>[^/]+)")}$`).exec(url.pathname)?.groups;
      if (!inPath || method !== request.method.toLowerCase()) continue;
      const { parameters, requestBody, responses } = description.paths[path][method];
      const given = { ...inPath, ...Object.fromEntries(url.searchParams) };
      for (const [name, value] of Object.entries(given))
        hold(`${route} ${name}`, parameters.map(resolved).find((each) => each.name === name).schema, value, fromText);
      const body = requestBody && (await request.json());
      if (body) hold(route, requestBody.content["application/json"].schema, body);
      const [status, data, headers] = handle(given, body);
      const { content } = resolved(responses[status]);
      if (!data) return new Response(null, { status, headers });
      hold(`${route} ${status}`, content["application/json"].schema, data);
      const etag = `W/"${Bun.hash(JSON.stringify(data))}"`;
      if (request.headers.get("if-none-match") === etag) return new Response(null, { status: 304 });
      return Response.json(data, { status, headers: { etag } });
    }
    throw new Error(`No such route: ${request.method} ${url.pathname}`);
  }

  async function serveGit(request, url) {
    const variables = {
      ...{ GIT_PROJECT_ROOT: root, GIT_HTTP_EXPORT_ALL: "1", REMOTE_USER: "me", REQUEST_METHOD: request.method },
      ...{
        PATH_INFO: url.pathname,
        QUERY_STRING: url.search.slice(1),
        CONTENT_TYPE: request.headers.get("content-type") ?? "",
      },
    };
    const { stdout } = Bun.spawnSync(["git", "http-backend"], {
      env: { ...env, ...variables },
      stdin: await request.bytes(),
    });
    const end = stdout.indexOf("\r\n\r\n");
    const headers = `${stdout.subarray(0, end)}`.split("\r\n").map((line) => line.split(": "));
    return new Response(stdout.subarray(end + 4), { headers });
  }

  const where = { hostname: "127.0.0.1", port: 0, tls: { key: Bun.file(key), cert: Bun.file(cert) } };
  const storage = Bun.serve({
    ...where,
    fetch(request) {
      self.logRequests.push(request.headers);
      return new Response(self.logs[new URL(request.url).pathname.slice(1)]);
    },
  });
  const server = Bun.serve({
    ...where,
    async fetch(request) {
      const url = new URL(request.url);
      if (!url.pathname.startsWith("/api/")) return serveGit(request, url);
      if (self.isDown) return new Response("Unavailable", { status: 503 });
      const entry = { method: request.method, at: Date.now(), authorization: request.headers.get("authorization") };
      self.requests.push(entry);
      let response = Response.json({ message: "Must authenticate to access this API." }, { status: 401 });
      if (entry.authorization === `Bearer ${self.token}`) {
        response =
          self.before(request) ??
          (await answer(request, url).catch((error) => {
            self.faults.push(error.message);
            return new Response(null, { status: 500 });
          }));
        response = (await self.after(request)) ?? response;
      }
      entry.status = response.status;
      response.headers.set("x-github-enterprise-version", "3.19.0");
      return response;
    },
  });
  git("push", "-q", bare, "main");
  git("remote", "add", "origin", `${server.url}me/project.git`);
  env.GIT_SSL_CAINFO = cert;
  return Object.assign(self, {
    site: server.url.origin,
    host: server.url.host,
    [Symbol.dispose]() {
      server.stop(true);
      storage.stop(true);
    },
  });
}
