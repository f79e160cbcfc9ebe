import { systemPath } from "../processes/path.ts";
import { sandboxWrapper, tryScript } from "../sandbox/probe.ts";
import { privateFolder } from "../schemas/home.ts";
import { removeFolder } from "../worktrees/folders.ts";
import { AgentHome } from "./agent-home.ts";
import { fixedBounds, reservedPaths, type Workplace } from "./bounds.ts";
import { hiddenPaths } from "./credentials.ts";

/** On macOS, `git` goes through `xcrun`, and `ps` is setuid. `$0` is a folder that must be hidden. */
const SCRIPT = `set -e; ls >/dev/null; git --version; rm "$(mktemp)"
  if [ "$(uname)" = Darwin ]; then ps -p $$; fi
  if [ -n "$(ls "$0" 2>/dev/null)" ]; then echo "$0 is not hidden" >&2; exit 1; fi`;

/** Runs everyday commands in the project, under each kind of rule that an agent's sandbox has. Gives what went wrong. */
export async function tryProfile(workplace: Workplace, sandbox: string[]): Promise<string | undefined> {
  const { root, home, env } = workplace;
  const key = crypto.randomUUID();
  const agentHome = new AgentHome(workplace, key);
  try {
    await agentHome.ready;
    agentHome.useSandbox(sandbox);
    const [bounds, { credentials, sockets }] = [fixedBounds(workplace), hiddenPaths(workplace)];
    const whole = {
      ...bounds,
      readOnly: [...bounds.readOnly, ...reservedPaths(workplace)],
      hidden: [...bounds.hidden, ...credentials, ...sockets],
      confines: { network: true, signals: true },
      patterns: { folder: root, rules: [{ regex: "/\\.git(/|$)", writable: false }] },
    };
    const wrapper = sandboxWrapper({ sandbox, watcher: false }, agentHome.narrow(whole, bounds));
    agentHome.prepare([]);
    return await tryScript(wrapper, [SCRIPT, home.state], root, { ...env, PATH: systemPath(env) });
  } finally {
    await removeFolder(privateFolder(home, key));
  }
}
