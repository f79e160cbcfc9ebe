import type { HookMetadata, ThreadStartParams, ThreadStartResponse } from "codex-protocol/v2";
import { Refusal } from "../../refusal.ts";
import type { Opening } from "../contract.ts";
import { fileWithAllowRule } from "./allow-rules.ts";
import type { AppServer } from "./app-server.ts";
import type { Endpoint } from "./endpoint.ts";
import type { Method } from "./protocol.ts";
import { HOOKS, isGateHook, LONGEST_WAIT_S, SERVER } from "./settings.ts";

/** Under these, Codex asks its client before each command and patch: the second check of `GatedCalls`. */
const APPROVALS = { approvalPolicy: "untrusted", approvalsReviewer: "user" } as const;

/** A resume or a fork needs all of it again: Codex remembers none of a thread's config. */
export function openingRequest(
  { cwd, model, from, gate }: Opening,
  hooks: HookMetadata[],
  { url, token }: Endpoint,
): [method: Method, params: object] {
  const trusted = hooks.map(({ key, currentHash }) => [key, { enabled: true, trusted_hash: currentHash }]);
  const config = {
    // This search runs at the provider, where no hook sees it.
    ...(!gate.allowsWeb() && { web_search: "disabled" }),
    "hooks.state": Object.fromEntries(trusted),
    [`mcp_servers.${SERVER}`]: {
      url,
      http_headers: { authorization: `Bearer ${token}` },
      enabled: true,
      required: true,
      tool_timeout_sec: LONGEST_WAIT_S,
      default_tools_approval_mode: "approve",
      omit_tools_from: ["deferred"],
    },
  };
  // Opening a writable thread would mark the project as trusted in the user's config, so the sandbox is set afterwards.
  const params: ThreadStartParams = { cwd, model, config, sandbox: "read-only", ...APPROVALS };
  if (!from) return ["thread/start", params];
  return [from.fork ? "thread/fork" : "thread/resume", { ...params, threadId: from.session, excludeTurns: true }];
}

/** Codex silently skips a hook that it does not trust, and an administrator's settings outrank deleg8's. */
export async function proveGate(
  server: AppServer,
  opened: ThreadStartResponse,
  endpoint: Endpoint,
  cwd: string,
): Promise<void> {
  const hooks = await server.listHooks({ threadId: opened.thread.id });
  const active = hooks.filter(({ enabled, trustStatus }) => enabled && ["trusted", "managed"].includes(trustStatus));
  const asks = opened.approvalPolicy === APPROVALS.approvalPolicy;
  const problem =
    (active.filter(isGateHook).length < HOOKS.length && "has not loaded deleg8's hooks") ||
    (!endpoint.reached && "has not connected to the gate") ||
    (!(asks && opened.approvalsReviewer === APPROVALS.approvalsReviewer) && "will not leave approvals to deleg8");
  if (problem) {
    const wayOut = "Update Codex, check that its managed requirements allow this, or use another backend.";
    throw new Refusal("no_gate", `Codex ${problem}, so no rule would hold and the agent was not started. ${wayOut}`);
  }
  // A hook of the user's can rewrite a command after deleg8's has. deleg8 catches that when Codex asks for approval,
  // but under an allow rule Codex does not ask.
  const usersHook = active.find((hook) => !isGateHook(hook) && seesCommands(hook));
  const rules = usersHook && fileWithAllowRule(server.env, cwd);
  if (rules) {
    throw new Refusal(
      "no_gate",
      `The PreToolUse hook in ${usersHook.sourcePath} could take a command out of the sandbox, and the allow rules in ${rules} ` +
        "would let it run. Turn that hook off, remove those rules, or use another backend.",
      usersHook.sourcePath,
    );
  }
}

function seesCommands({ eventName, matcher }: HookMetadata): boolean {
  // A matcher is a list of names, or else a pattern.
  const others = /^[\w|]+$/.test(matcher ?? "") && !matcher?.split("|").includes("Bash");
  return eventName === "preToolUse" && !others;
}
