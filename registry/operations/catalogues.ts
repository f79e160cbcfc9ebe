import { type Call, settingOf } from "../agents/call.ts";
import type { Backend, Launch } from "../backends/contract.ts";
import { adapterFor, installedBackends, launchFor } from "../backends/installed.ts";
import { matchModels } from "../backends/model-names.ts";
import type { ModelsInput } from "../schemas/inputs.ts";
import type { AgentList, ModelList } from "../schemas/results.ts";
import { redactError } from "../secrets.ts";
import { oneLine } from "../text.ts";
import { compact } from "../views/agent.ts";

/** What the backends themselves have on offer: models, and stored conversations. */

const SHOWN_MODELS = 100;
const SHOWN_SESSIONS = 20;

/** Asks one backend, or every installed one. One of many that fails gives a warning. */
async function askBackends<Item>(
  call: Call,
  only: string | undefined,
  question: (backend: Backend, launch: Launch) => Promise<Item[]>,
): Promise<{ items: (Item & { backend: string })[]; warnings: string[] }> {
  const setting = settingOf(call);
  const warnings: string[] = [];
  const answers = (only ? [only] : installedBackends(setting)).map(async (backend) => {
    try {
      const launch = launchFor(backend, setting);
      return (await question(await adapterFor(backend), launch)).map((item) => ({ backend, ...item }));
    } catch (error) {
      if (only) throw error;
      warnings.push(`${backend}: ${redactError(error)}`);
      return [];
    }
  });
  if (answers.length === 0) warnings.push("No backend is installed. Run `deleg8 doctor`.");
  return { items: (await Promise.all(answers)).flat(), warnings };
}

export async function models(call: Call, { backend, query }: ModelsInput): Promise<ModelList> {
  const { items, warnings } = await askBackends(call, backend?.toLowerCase(), async (adapter, launch) => {
    const all = await adapter.models(launch, call.caller.folder);
    return (query ? matchModels(query, all) : all).map(({ id, efforts }) => compact({ id, efforts }));
  });
  const groups = Map.groupBy(items, (item) => item.backend);
  const share = call.caller.whole || items.length <= SHOWN_MODELS ? Infinity : SHOWN_MODELS / groups.size;
  const shown = [...groups.values()].flatMap((group) => group.slice(0, share));
  return { models: shown, ...compact({ more: items.length - shown.length || undefined, warnings }) };
}

export async function adoptable(call: Call): Promise<Pick<AgentList, "sessions" | "warnings">> {
  const held = new Set(call.fleet.store.agents.sessions());
  const { items, warnings } = await askBackends(call, undefined, async (adapter, launch) => {
    const all = adapter.lacks.includes("sessions") ? [] : await adapter.sessions(launch, call.caller.folder);
    const free = all
      .filter(({ session_id }) => !held.has(session_id))
      .sort((a, b) => (b.updated ?? "").localeCompare(a.updated ?? ""))
      .slice(0, call.caller.whole ? Infinity : SHOWN_SESSIONS);
    return free.map((session) => ({
      ...session,
      title: session.title && oneLine(call.fleet.secrets.redact(session.title), 100),
    }));
  });
  return { sessions: items, warnings };
}
