import { type Call, settingOf } from "../agents/call.ts";
import { adapterFor, launchFor } from "../backends/installed.ts";
import { learnSecretFiles } from "../gate/secret-files.ts";
import { pickBackend } from "../requests/choice.ts";
import { rulesOf } from "../requests/rules.ts";
import { enforcementFor } from "../sandbox/probe.ts";

/** Does ahead of a `spawn` what its first turn would wait for. The backend's process then stays for a minute. */
export async function warm(call: Call): Promise<Record<string, never>> {
  const setting = settingOf(call);
  const { home, env, root } = setting;
  const { backend } = pickBackend({}, setting);
  const launch = launchFor(backend, setting);
  await Promise.all([
    adapterFor(backend).then((adapter) => adapter.warm?.(launch, call.caller.folder)),
    enforcementFor(rulesOf({}, setting), home, env),
    learnSecretFiles(root, env),
  ]);
  return {};
}
