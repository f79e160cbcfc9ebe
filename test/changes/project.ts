import { execFileSync } from "node:child_process";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { gatedAgent } from "../gate/gated-agent.ts";
import { scratch } from "../support/scratch.ts";

/** A scratch project with a user who has a shell, and agents behind real gates. */
export function project(options = {}, { ignoreCase, ...rules } = {}) {
  const place = scratch({ ignoreCase, ...options });
  const agents = [];
  const shell = (script) =>
    execFileSync("bash", ["-ec", script], {
      cwd: place.project,
      env: place.env,
      encoding: "latin1",
      stdio: "pipe",
    }).trimEnd();
  const listing = "find . -path ./.git -prune -o -printf '%p %y %m %l\\0' | sort -z";
  const sums = "find . -path ./.git -prune -o -type f -print0 | sort -z | xargs -0r cksum";
  return {
    ...place,
    shell,
    /** Every file and folder but the project's `.git`, with its kind, mode and content. */
    state: () => shell(`${listing}; ${sums}`).split(/[\0\n]/),
    async agent(more = {}) {
      const agent = await gatedAgent(place, { agent: `a${agents.length}`, ...rules, ...more });
      return agents[agents.push(agent) - 1];
    },
    async [Symbol.asyncDispose]() {
      await Promise.all(agents.map((agent) => agent[Symbol.asyncDispose]()));
      shell("chmod -R u+rwX .");
      place[Symbol.dispose]();
    },
  };
}

/** The two ways in which commands' writes are found, and the second as on a Mac. */
export const sources = [
  ["the watcher", {}],
  ["comparison", { watcher: false }],
  ["comparison on a disk that ignores case", { watcher: false, ignoreCase: true }],
];

export const keptSize = ({ home }) =>
  readdirSync(home.content).reduce((sum, name) => sum + statSync(join(home.content, name)).size, 0);

export const only = (...changed) => ({ changed, unattributed: [], inferred: false });
