import { existsSync } from "node:fs";
import { TAG_PREFIX } from "../registry/processes/tags.ts";
import type { Need } from "../registry/schemas/results.ts";
import { someOf } from "../registry/text.ts";
import { findHome, projectFolder } from "../server/home.ts";
import { bunProblem } from "../server/start/bun-version.ts";
import { requireDependencies } from "../server/start/dependencies.ts";

/** SessionStart: tells a new window, in one line, what still needs the user. It gives names, and no agent's words. */

const NAMED = 3;
const WORDS: Record<Need, string> = {
  question: "waiting for an answer",
  failed: "failed",
  held: "held",
  rejected: "rejected in review",
  doubt: "with doubts about their check",
  unmerged: "with unmerged work",
};

async function line(): Promise<string | undefined> {
  const isAgent = Object.keys(process.env).some((name) => name.startsWith(TAG_PREFIX));
  if (isAgent || !existsSync(findHome().state) || bunProblem()) return undefined;
  requireDependencies();
  const { whatNeedsUser } = await import("../server/client/attention.ts");
  const needs = await whatNeedsUser(projectFolder(process.env.CLAUDE_PROJECT_DIR));
  const parts = [...Map.groupBy(needs, ({ need }) => need)].map(
    ([need, agents]) =>
      `${agents.length} ${WORDS[need]} (${someOf([...new Set(agents.map(({ name }) => name))], NAMED)})`,
  );
  return parts.length ? `deleg8 agents need you: ${parts.join(", ")}.` : undefined;
}

const systemMessage = await line().catch(() => undefined);
if (systemMessage) {
  const additionalContext = `${systemMessage} Its list tool, with attention: true, has the details.`;
  console.log(
    JSON.stringify({ systemMessage, hookSpecificOutput: { hookEventName: "SessionStart", additionalContext } }),
  );
}
process.exit(0);
