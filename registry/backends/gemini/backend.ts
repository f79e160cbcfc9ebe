import { realpath } from "node:fs/promises";
import { join } from "node:path";
import { realPath } from "../../paths.ts";
import { AcpConversation } from "../acp/conversation.ts";
import { AcpHost, type HostOptions, startConfined } from "../acp/host.ts";
import { AcpSession, loginProblem } from "../acp/session.ts";
import { serveTools } from "../acp/tools.ts";
import type { Backend, Conversation, Launch, Model, Opening } from "../contract.ts";
import { claimProjectFolder, createChat, listChats, moveChatFromRenamed, readChat } from "./chats.ts";
import { keyFromKeychain, LOGIN, loginNeeds, refuseLoginPrompt } from "./login.ts";
import { makeHome } from "./own-home.ts";
import { gatePolicy } from "./policy.ts";
import { GeminiProfile } from "./profile.ts";
import { proveGate } from "./proof.ts";
import { mayRecord } from "./recording.ts";
import { agentSettings, geminiFolder, readSettings } from "./settings.ts";

const HOST_OPTIONS: HostOptions = { answersWhileBusy: true, checkPrinted: refuseLoginPrompt };

async function models(launch: Launch): Promise<Model[]> {
  const settings = agentSettings({ ...(await readSettings(launch.env)), mcpServers: {} }, launch.env, []);
  await using home = await makeHome(launch, { settings, policy: "" });
  const argv = [...home.command, "--extensions=none"];
  await using host = await AcpHost.start("gemini", argv, home.folder, home.env, HOST_OPTIONS);
  const listed = await (await AcpSession.open(host, { cwd: home.folder }, { login: LOGIN })).models();
  // `auto` has no price of its own, but each request is priced by the model that it went to.
  return listed.map((model) => ({ ...model, priced: model.id.startsWith("auto") }));
}

/**
 * Every conversation is stored first and then loaded, by a process that started in its own home. A new session would
 * read the repository's `.gemini/settings.json` and `.env`, whose hooks and servers run outside the gate; a loaded
 * one keeps the settings that the process started with.
 */
async function open(launch: Launch, opening: Opening): Promise<Conversation> {
  const { from } = opening;
  const cwd = await realpath(opening.cwd);
  const user = await readSettings(launch.env);
  const policy = await gatePolicy(user, launch.env);
  const history = from?.fork ? await readChat(geminiFolder(launch.env), from.session) : undefined;
  const projectFolder = await claimProjectFolder(geminiFolder(launch.env), cwd);
  if (from?.fork === false) await moveChatFromRenamed(geminiFolder(launch.env), projectFolder, from.session);

  await using undo = new AsyncDisposableStack();
  const tools = serveTools(launch.home, opening);
  undo.defer(tools.close);
  const settings = agentSettings(user, launch.env, [tools.server]);
  const home = undo.use(await makeHome(launch, { settings, policy, projectFolder }));
  const needs = {
    ...home.needs,
    ...loginNeeds(launch.env, user),
    readOnly: [...home.needs.readOnly, realPath(tools.address)],
  };
  const recording = join(home.temporary, "responses.jsonl");
  const command = mayRecord(user, launch.env) ? [...home.command, `--record-responses=${recording}`] : home.command;
  const env = { ...home.env, ...(await keyFromKeychain(launch, user)) };
  const starting = startConfined("gemini", { command, env }, { ...opening, cwd: home.folder }, needs, HOST_OPTIONS);
  undo.defer(async () => (await starting.catch(() => undefined))?.end());
  const [host] = await Promise.all([starting, proveGate(launch, policy)]);

  const session = from?.fork === false ? from.session : await createChat(projectFolder, cwd, history);
  const resources = undo.move();
  const profile = new GeminiProfile(opening, { projectFolder, recording }, () => resources.disposeAsync());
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
