import { Settings } from "@oh-my-pi/pi-coding-agent";

/** The settings of settings.yml that keep code from running where no tool call, and so no gate, is involved. */
const SWITCHES = {
  "mcp.enableProjectConfig": false,
  "bash.direnv": "off",
  "bash.autoBackground.enabled": false,
  "lsp.enabled": false,
  "worktree.clone": false,
  "tools.speculativeExecution.enabled": false,
};

/** From 18.3 on, omp reads its settings through a registry. */
async function read(key: string): Promise<unknown> {
  const settings = Settings.instance;
  if (settings.get) return settings.get(key);
  return (await import("@oh-my-pi/pi-coding-agent/config/registry")).lookup(key)?.get(settings);
}

/** omp ignores a setting that it does not know, as it would one that a later version has renamed. */
export async function checkSwitches(): Promise<void> {
  for (const [key, value] of Object.entries(SWITCHES)) {
    if ((await read(key).catch(() => undefined)) !== value)
      throw new Error(`deleg8 cannot turn off ${key} in this omp.`);
  }
}
