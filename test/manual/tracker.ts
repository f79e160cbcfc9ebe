import { join } from "node:path";
import { startGitHub } from "../forge/github.ts";
import { writeFiles } from "../support/scratch.ts";

/** Makes a stand-in for GitHub the project's `origin`, and has the real `gh` find these issues there. */
export function startTracker(world, issues) {
  const github = startGitHub(world);
  const socket = join(world.root, "gh.sock");
  const page = { nodes: issues, pageInfo: { hasNextPage: false } };
  const server = Bun.serve({
    unix: socket,
    async fetch(request) {
      if (request.method === "GET") return Response.json({ installed_version: "3.19.0" });
      const { query, variables } = await request.json();
      if (query.includes("__type(")) return Response.json({ data: {} });
      const repository = { hasIssuesEnabled: true };
      if (query.includes("search(")) return Response.json({ data: { repository, search: page } });
      const found = issues.find(({ number }) => number === variables.number);
      const asked = found ? { issue: { __typename: "Issue", ...found } } : { issues: page };
      return Response.json({ data: { repository: { ...repository, ...asked } } });
    },
  });
  // With this setting, gh sends every request to the socket, whatever its host.
  writeFiles(world.env.HOME, { ".config/gh/config.yml": `version: "1"\nhttp_unix_socket: ${socket}\n` });
  Object.assign(world.env, {
    GH_HOST: github.host,
    GH_REPO: "me/project",
    GH_ENTERPRISE_TOKEN: github.token,
    GH_NO_UPDATE_NOTIFIER: "1",
    DO_NOT_TRACK: "1",
  });
  return {
    github,
    [Symbol.dispose]() {
      server.stop(true);
      github[Symbol.dispose]();
    },
  };
}
