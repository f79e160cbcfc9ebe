import { join } from "node:path";
import { z } from "zod";
import { namesIn } from "../../files.ts";
import { Refusal } from "../../refusal.ts";
import type { Env } from "../../schemas/home.ts";
import { geminiFolder, geminiHome, readUserFile, type Settings } from "./settings.ts";

const SYSTEM_POLICIES =
  process.platform === "darwin" ? "/Library/Application Support/GeminiCli/policies" : "/etc/gemini-cli/policies";

/** A subagent's requests never reach an ACP client, and plan mode ends only with a person's approval. */
const REMOVED = ["invoke_agent", "enter_plan_mode", "exit_plan_mode"];
const HARMLESS = [
  "activate_skill",
  "get_internal_docs",
  "list_background_processes",
  "list_mcp_resources",
  "read_background_output",
  "read_mcp_resource",
  "update_topic",
  "write_todos",
];
/** Without a pattern in the rule, commands that Gemini CLI thinks safe run unasked. */
const ANY_ARGUMENTS = ".*";

const Rule = z.looseObject({ decision: z.string(), priority: z.number() });
type Rule = z.infer<typeof Rule>;
const PolicyFile = z.object({ rule: z.array(Rule).default([]) });

async function policyFiles(path: string): Promise<string[]> {
  if (path.endsWith(".toml")) return (await Bun.file(path).exists()) ? [path] : [];
  return namesIn(path)
    .filter((name) => name.endsWith(".toml"))
    .map((name) => join(path, name));
}

async function userRules(settings: Settings, env: Env): Promise<Rule[]> {
  const named = settings.policyPaths?.map((path) => path.replace(/^~(?=\/)/, () => geminiHome(env))) ?? [];
  const paths = named.length > 0 ? named : [join(geminiFolder(env), "policies")];
  const rules: Rule[] = [];
  for (const file of (await Promise.all(paths.map(policyFiles))).flat()) {
    rules.push(...(await readUserFile(file, Bun.TOML.parse, PolicyFile)).rule);
  }
  return rules;
}

/** Keeps the order among the user's rules, so that what they deny stays denied. What they allow is asked about. */
function asAdminRule(rule: Rule): Rule {
  const priority = 100 + Math.floor(rule.priority * 0.8);
  if (rule.decision === "deny") return { ...rule, priority };
  const pattern = rule.commandPrefix || rule.commandRegex || rule.argsPattern ? {} : { argsPattern: ANY_ARGUMENTS };
  return { ...rule, ...pattern, priority, decision: "ask_user" };
}

/** An admin policy, which outranks every setting, under which each tool call becomes a permission request. */
export async function gatePolicy(settings: Settings, env: Env): Promise<string> {
  if ((await policyFiles(SYSTEM_POLICIES)).length > 0) {
    throw new Refusal(
      "no_gate",
      `Gemini CLI ignores deleg8's gate while ${SYSTEM_POLICIES} holds policies. Use another backend on this machine.`,
      SYSTEM_POLICIES,
    );
  }
  const rule = [
    { toolName: REMOVED, decision: "deny", priority: 999 },
    ...(await userRules(settings, env)).map(asAdminRule),
    { toolName: HARMLESS, decision: "allow", priority: 3 },
    // A permission request does not say how the server marks a tool.
    { toolName: "*", mcpName: "*", toolAnnotations: { readOnlyHint: true }, decision: "allow", priority: 3 },
    { toolName: "*", argsPattern: ANY_ARGUMENTS, decision: "ask_user", priority: 2 },
    { toolName: "*", decision: "ask_user", priority: 1 },
  ];
  return Bun.TOML.stringify({ rule });
}
