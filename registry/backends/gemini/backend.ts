import { realpath } from "node:fs/promises";
import { join } from "node:path";
import { realPath } from "../../paths.ts";
import type { Env } from "../../schemas/home.ts";
import { startConfined } from "../acp/confined.ts";
import { AcpConversation } from "../acp/conversation.ts";
import { AcpHost } from "../acp/host.ts";
import { LoggedOut, loginProblem, Session } from "../acp/session.ts";
import { serveTools } from "../acp/tools.ts";
import type { Backend, Conversation, Launch, Model, Opening } from "../contract.ts";
import { claimProjectFolder, createChat, listChats, readChat } from "./chats.ts";
import { makeHome } from "./home.ts";
import { gatePolicy } from "./policy.ts";
import { GeminiProfile, LOGIN } from "./profile.ts";
import { proveGate } from "./proof.ts";
import { agentSettings, geminiFolder, loginType, readSettings, type Settings } from "./settings.ts";

const OTHER_GOOGLE_LOGINS = [
  "GEMINI_FORCE_ENCRYPTED_FILE_STORAGE",
  "GOOGLE_APPLICATION_CREDENTIALS",
  "GOOGLE_CLOUD_ACCESS_TOKEN",
];

/** The user's settings. Refuses if Gemini CLI would open a browser and wait for a person to log in. */
async function loggedInSettings(env: Env): Promise<Settings> {
  const settings = await readSettings(env);
  if (loginType(settings, env) !== "oauth-personal" || OTHER_GOOGLE_LOGINS.some((name) => env[name])) return settings;
  if (await Bun.file(join(geminiFolder(env), "oauth_creds.json")).exists()) return settings;
  throw new LoggedOut(`gemini is not logged in. ${LOGIN}`);
}

async function models(launch: Launch): Promise<Model[]> {
  const settings = agentSettings({ ...(await loggedInSettings(launch.env)), mcpServers: {} }, launch.env, []);
  await using home = await makeHome(launch, { settings, policy: "" });
  await using host = await AcpHost.start("gemini", [...home.command, "--extensions=none"], home.folder, home.env);
  return await (await Session.open(host, { cwd: home.folder }, { login: LOGIN })).models();
}

/**
 * Every conversation is stored first and then loaded, by a process that started in its own home. A new session would
 * read the repository's `.gemini/settings.json` and `.env`, whose hooks and servers run outside the gate; a loaded
 * one keeps the settings that the process started with.
 */
async function open(launch: Launch, opening: Opening): Promise<Conversation> {
  const { from } = opening;
  const cwd = await realpath(opening.cwd);
  const user = await loggedInSettings(launch.env);
  const policy = await gatePolicy(user, launch.env);
  const history = from?.fork ? await readChat(geminiFolder(launch.env), from.session) : undefined;
  const projectFolder = await claimProjectFolder(geminiFolder(launch.env), cwd);

  await using undo = new AsyncDisposableStack();
  const tools = serveTools(launch.home, opening);
  undo.defer(tools.close);
  const settings = agentSettings(user, launch.env, [tools.server]);
  const home = undo.use(await makeHome(launch, { settings, policy, projectFolder }));
  const needs = { ...home.needs, readOnly: [...home.needs.readOnly, realPath(tools.address)] };
  const starting = startConfined("gemini", home, { ...opening, cwd: home.folder }, needs);
  undo.defer(async () => (await starting.catch(() => undefined))?.end());
  const [host] = await Promise.all([starting, proveGate(launch, policy)]);

  const session = from?.fork === false ? from.session : await createChat(projectFolder, cwd, history);
  const held = undo.move();
  const profile = new GeminiProfile(opening, () => held.disposeAsync());
  return await AcpConversation.open(host, { ...opening, cwd, from: { session, fork: false } }, profile);
}

export const gemini: Backend = {
  lacks: ["steer"],
  confinement: "conversation",
  models,
  loginProblem: (launch) => loginProblem(models(launch)),
  sessions: async ({ env }, cwd) => listChats(geminiFolder(env), await realpath(cwd)),
  open,
};
