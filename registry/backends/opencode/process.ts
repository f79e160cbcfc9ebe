import { randomBytes } from "node:crypto";
import { mkdir, realpath } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { z } from "zod";
import { inBackground } from "../../background.ts";
import { writeWhole } from "../../files.ts";
import { Refusal } from "../../refusal.ts";
import { type Env, inState } from "../../schemas/home.ts";
import { AcpHost } from "../acp/host.ts";
import { openChannel } from "../channel.ts";
import type { Launch, Model } from "../contract.ts";
import { type AgentMessage, ShimMessage } from "./protocol.ts";

/** An OpenCode process with the shim in it. */
export interface OpenCode extends AcpHost {
  /** Where the process started, which is in no project. */
  readonly folder: string;
  /** What answers the shim for each agent, by session id. */
  readonly agents: Map<string, (message: AgentMessage) => unknown>;
  /** Settles once the shim has loaded for a folder. */
  readonly models: Promise<Model[]>;
  /** Throws unless the shim has loaded for the folder. */
  assertGated(directory: string): void;
  /** A request to OpenCode's own server, for what ACP does not offer. */
  http(method: string, path: string, body?: object): Promise<Response>;
}

const InlineConfig = z.looseObject({ plugin: z.array(z.unknown()).default([]) });

/** The variables that OpenCode gets beyond the caller's. Commands do not inherit them. */
function ownVariables(env: Env, address: string, shell: string, outputs: string): Env {
  let inline: z.infer<typeof InlineConfig>;
  try {
    inline = InlineConfig.parse(Bun.JSONC.parse(env.OPENCODE_CONFIG_CONTENT || "{}"));
  } catch {
    throw new Refusal(
      "bad_settings",
      "OPENCODE_CONFIG_CONTENT is not a JSON object, so deleg8 cannot add its gate. Fix or unset it.",
    );
  }
  // Last, so that the gate judges a call as the user's plugins have left it.
  inline.plugin.push(pathToFileURL(join(import.meta.dir, "shim.ts")).href);
  return {
    DELEG8_GATE: address,
    DELEG8_SHELL: shell,
    DELEG8_OUTPUTS: outputs,
    OPENCODE_CONFIG_CONTENT: JSON.stringify(inline),
    // A repository's config can name plugins, tools and MCP servers, which would run outside the gate.
    OPENCODE_DISABLE_PROJECT_CONFIG: "1",
    OPENCODE_DISABLE_AUTOUPDATE: "1",
    OPENCODE_EXPERIMENTAL_CODE_MODE: "false",
    OPENCODE_SERVER_USERNAME: "deleg8",
    OPENCODE_SERVER_PASSWORD: randomBytes(24).toString("hex"),
  };
}

/**
 * OpenCode's shell. It runs a command behind the wrapper that the shim names, and without one runs nothing. It copies the
 * output to the file that the shim names.
 */
async function writeShell(path: string, hidden: string[]): Promise<void> {
  const script = [
    "#!/bin/sh",
    '[ -n "$DELEG8_RUN" ] || { echo "deleg8 has not admitted this command" >&2; exit 126; }',
    'eval "set -- $DELEG8_RUN \\"\\$@\\""',
    "deleg8_copy=$DELEG8_COPY",
    `unset DELEG8_RUN DELEG8_COPY ${hidden.join(" ")}`,
    // If its shell dies of a signal, as after `kill 0`, OpenCode waits for the time limit and then drops the output.
    "trap '' TERM",
    'run() (trap - TERM; exec "$@" 2>&1 3>&- 4>&-)',
    // A pipeline's exit code is that of its last program, so the command's own comes round by descriptor 3.
    "exec 4>&1",
    'code=$({ { run "$@"; echo $? >&3; } | command -p tee "$deleg8_copy" >&4; } 3>&1 2>/dev/null)',
    'exit "$code"\n',
  ];
  await writeWhole(path, script.join("\n"), 0o700);
}

export async function startOpenCode({ command, env, home }: Launch): Promise<OpenCode> {
  const agents: OpenCode["agents"] = new Map();
  const gated = new Set<string>();
  let url: string | undefined;
  const models = Promise.withResolvers<Model[]>();
  const channel = openChannel(home, async (question) => {
    const message = ShimMessage.parse(question);
    if (message.type === "loaded") {
      gated.add(message.directory);
      url = message.url;
      return;
    }
    if (message.type === "models") return models.resolve(message.models);
    const agent = agents.get(message.session);
    if (!agent) throw new Error("deleg8 has no agent in this conversation.");
    return await agent(message);
  });
  using undo = new DisposableStack();
  undo.defer(() => channel.close());
  const folder = join(home.backends, "opencode");
  // Named bash because OpenCode tells the model its shell's name.
  const shell = join(folder, "bash");
  // Agents cannot read the trash, and what a crash leaves there goes at the next start.
  const outputs = inState(home, "trash");
  const own = ownVariables(env, channel.address, shell, outputs);
  for (const path of [folder, outputs]) await mkdir(path, { recursive: true });
  await writeShell(shell, Object.keys(own));
  const argv = [...command, "acp", "--hostname=127.0.0.1", "--port=0", "--mdns=false"];
  const acp = await AcpHost.start("opencode", argv, folder, { ...env, ...own }, { answersWhileBusy: true });
  undo.move();
  inBackground(
    acp.exited.then(() => {
      channel.close();
      models.resolve([]);
    }),
  );
  return Object.assign(acp, {
    folder: await realpath(folder),
    agents,
    models: models.promise,
    http(method: string, path: string, body?: object): Promise<Response> {
      const authorization = `Basic ${btoa(`${own.OPENCODE_SERVER_USERNAME}:${own.OPENCODE_SERVER_PASSWORD}`)}`;
      const headers = { authorization, "content-type": "application/json" };
      return fetch(new URL(path, url), { method, headers, body: JSON.stringify(body), proxy: false });
    },
    assertGated(directory: string): void {
      if (gated.has(directory)) return;
      throw new Refusal(
        "no_gate",
        `OpenCode did not load deleg8's gate for ${directory}, so no agent may run on it. ` +
          "Unset OPENCODE_PURE if it is set; else see OpenCode's log for why the plugin failed.",
        directory,
      );
    },
  });
}
