import type { Launch } from "../backends/contract.ts";
import { Refusal } from "../refusal.ts";
import type { Config } from "../schemas/config.ts";
import type { Budget } from "../schemas/options.ts";
import type { BatchRecord } from "../store/batches.ts";
import type { AgentRecord, Spec, Spent } from "../store/records.ts";
import type { Store } from "../store/store.ts";
import { modelsOf } from "./models.ts";

function usedUp(budget: Budget | undefined, spent: Spent): string | undefined {
  if (!budget) return undefined;
  // Sums of prices carry rounding errors far below a millionth of a dollar.
  if (budget.usd && spent.usd + 1e-9 >= budget.usd) return `$${Number(spent.usd.toFixed(4))} of $${budget.usd}`;
  // Cache reads are left out: every model call reads the whole conversation again, at a fraction of the price.
  const tokens = spent.input + spent.output;
  return budget.tokens && tokens >= budget.tokens ? `${tokens} of ${budget.tokens} tokens` : undefined;
}

export function overOwnBudget(budget: Budget | undefined, spent: Spent): string | undefined {
  const used = usedUp(budget, spent);
  return used && `The agent has used ${used}.`;
}

export function overBatchBudget({ name, budget, spent }: BatchRecord): string | undefined {
  const used = usedUp(budget, spent);
  return used && `The batch has used ${used}. Raise it with a send to ${name} that has a budget.`;
}

export function overDailyBudget({
  config,
  store,
  root,
}: {
  config: Config;
  store: Store;
  root: string;
}): string | undefined {
  const used = config.daily_budget && usedUp(config.daily_budget, store.spending.lastDay(root));
  return used && `The project has used ${used} in the last 24 hours. Raise daily_budget in the config, or wait.`;
}

/** The first of an agent's budgets that is used up: its own, its batch's or the day's. */
export function overAnyBudget(
  project: { config: Config; store: Store; root: string },
  { spec, spent }: AgentRecord,
): string | undefined {
  const batch = spec.batch && project.store.batches.get(project.root, spec.batch);
  return overOwnBudget(spec.budget, spent) ?? (batch ? overBatchBudget(batch) : undefined) ?? overDailyBudget(project);
}

/** Refuses a dollar budget that could not be measured. With the model not yet known, any priced one will do. */
export async function requirePriced(
  config: Config,
  spec: Spec,
  model: string | undefined,
  launch: Launch,
): Promise<void> {
  const field = spec.budget?.usd ? "budget" : config.daily_budget?.usd && "daily_budget";
  const models = field && (await modelsOf(spec, launch));
  if (!models || models.some(({ id, priced }) => priced && (!model || id === model))) return;
  throw new Refusal(
    "no_model",
    `${field}.usd cannot be measured: ${spec.backend} has no price for ${model ?? "its models"}. ` +
      `Use ${field}.tokens, or a model that has a price.`,
    model,
  );
}
