import { shell } from "./model/server.ts";
import { startWorld } from "./world.ts";

const PACKAGES = 40;
const LIMIT_MS = 3000;

/** The overnight job: an omp agent for each package, with the provider's quota running out half way. */
export async function migration() {
  const names = Array.from({ length: PACKAGES }, (_, index) => `pkg-${index}`);
  const files = Object.fromEntries(names.map((name) => [`packages/${name}/version`, "1\n"]));
  await using world = await startWorld({ files, config: { max_running: 4, daily_budget: { usd: 30 } } });

  const [working, edited] = [new Set(), new Set()];
  const seen = { mostAtOnce: 0, refusals: 0, waits: 0, characters: 0 };
  let resetsAt;
  world.model.otherwise = ({ text }) => {
    const [name] = /(?<=Migrate )pkg-\d+/.exec(text);
    if (edited.size === PACKAGES / 2) resetsAt ??= Date.now() + LIMIT_MS;
    if (Date.now() < resetsAt) {
      seen.refusals++;
      working.delete(name);
      return { status: 429, error: "Usage limit reached", headers: { "retry-after": String(LIMIT_MS / 1000) } };
    }
    seen.mostAtOnce = Math.max(seen.mostAtOnce, working.add(name).size);
    if (!edited.has(name)) return edited.add(name) && shell(`echo 2 > packages/${name}/version`);
    working.delete(name);
    return `Migrated ${name} to version 2 and ran its test.`;
  };

  async function call(tool, input) {
    const result = await world.call(tool, input);
    seen.characters += JSON.stringify(result).length;
    return result;
  }
  for (const agent_id of names) {
    const rules = { own: [`packages/${agent_id}/**`], verify: `grep -qx 2 packages/${agent_id}/version` };
    await call("spawn", { agent_id, initial_prompt: `Migrate ${agent_id}`, background: true, ...rules });
  }
  const agents = [];
  for (let busy = true; busy; seen.waits++) {
    const result = await call("wait");
    agents.push(...result.agents.filter(({ outcome }) => outcome));
    busy = result.busy;
  }
  return { ...seen, agents, usage: (await world.call("list")).usage };
}
