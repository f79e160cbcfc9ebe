import { distance } from "fastest-levenshtein";
import { Refusal } from "../refusal.ts";
import { someOf } from "../text.ts";
import type { Choice, Model } from "./contract.ts";
import { ModelUnavailable } from "./failures.ts";

const LONGEST_NAME = 200;
const SHOWN_CANDIDATES = 12;
const SHOWN_NEAR = 5;
/** `20250514`, `2025-05-14`, `09-2025`, `05-06`, `0613`, `002`. */
const SNAPSHOT = /(?<![\d.])(20\d\d-\d\d-\d\d|[01]\d-20\d\d|[01]\d-[0-3]\d|\d{4,}|0\d\d)(?![\da-z.])/g;
/** A size such as `70b` or `1m`, a version such as `5.6` or `4-5`, or a word. */
const TOKEN = /\d+(?:\.\d+)?[bkm](?![a-z])|\d+(?:[.-]\d+(?![\d.]*[bkm](?![a-z])))*|\p{L}+/gu;
const FULL_SLUG = /^\S+\/\S+$|^[a-z](?=\S*\d)\S*[-:]\S+$/i;
/** Words that tell one release of a model from another. */
const STAGES = new Set(["preview", "exp", "experimental", "beta", "latest"]);
/** Words for a cut-down or special edition, which a name gets only by saying so. */
const EDITIONS = new Set(["mini", "nano", "lite", "free", "image", "audio", "tts", "live", "realtime", "embedding"]);
const CODEX_WORDS = new Set(["gpt", "codex", "sol", "terra", "luna", "astra"]);
const CLAUDE_WORDS = new Set(["claude", "opus", "sonnet", "haiku", "fable"]);

interface Name {
  /** What is left without version, stage and snapshot: the same for all of a family. */
  words: string[];
  stages: string[];
  version: string;
  snapshot: string;
}

interface ListedName extends Name {
  model: Model;
  provider: string;
}

function parse(text: string): Name {
  const lower = text.toLowerCase();
  const tokens = lower.replace(SNAPSHOT, " ").match(TOKEN) ?? [];
  const numbers = tokens.filter((token) => /\d$/.test(token));
  const words = tokens.filter((token) => !/\d$/.test(token));
  return {
    words: words.filter((word) => !STAGES.has(word)),
    stages: words.filter((word) => STAGES.has(word)),
    version: numbers.join(".").replaceAll("-", ".").replace(/\.0$/, ""),
    snapshot: (lower.match(SNAPSHOT) ?? []).join("").replaceAll("-", ""),
  };
}

function listed(model: Model): ListedName {
  const slash = model.id.lastIndexOf("/");
  return { ...parse(model.id.slice(slash + 1)), provider: model.id.slice(0, Math.max(slash, 0)), model };
}

const within = (some: string[], all: string[]): boolean => some.every((word) => all.includes(word));
const compare = new Intl.Collator("en", { numeric: true }).compare;

function fitting(wanted: Name, models: Model[]): ListedName[] {
  if (wanted.words.length === 0 && !wanted.version) return [];
  // `codex` in the provider `openai-codex` must not select all its models while one has `codex` in its own name.
  const fits = models
    .map(listed)
    .filter(
      ({ words, stages, version, snapshot, provider }) =>
        within(wanted.words, [...words, ...parse(provider).words]) &&
        within(wanted.stages, stages) &&
        [version, ""].includes(wanted.version) &&
        [snapshot, ""].includes(wanted.snapshot),
    );
  const byOwnName = fits.filter(({ words }) => within(wanted.words, words));
  return byOwnName.length > 0 ? byOwnName : fits;
}

/** Whether `a` is the better reading of a name that fits both. Providers bill apart, so neither is preferred. */
function beats(a: ListedName, b: ListedName): boolean {
  if (!within(a.words, b.words)) return false;
  const newer = compare(a.version, b.version);
  if (a.words.length < b.words.length) return newer >= 0;
  if (newer !== 0 || a.provider !== b.provider) return newer > 0;
  const settled = b.stages.length - a.stages.length || Number(!a.snapshot) - Number(!b.snapshot);
  return (settled || compare(a.snapshot, b.snapshot)) > 0;
}

function candidates(name: string, models: Model[]): Model[] {
  const lower = name.toLowerCase();
  const exact = models.find(({ id }) => id === name) ?? models.find(({ id }) => id.toLowerCase() === lower);
  if (exact) return [exact];
  const withoutProvider = models.filter(({ id }) => id.toLowerCase().endsWith(`/${lower}`));
  if (withoutProvider.length > 0) return withoutProvider;

  const wanted = parse(name);
  const fits = fitting(wanted, models).filter(({ words }) =>
    words.every((word) => !EDITIONS.has(word) || wanted.words.includes(word)),
  );
  return fits.filter((fit) => !fits.some((other) => beats(other, fit))).map(({ model }) => model);
}

function nearNames(name: string, models: Model[]): string[] {
  const { words, version } = parse(name);
  const scored = models.map(listed).map((entry) => {
    const slips = words.map((word) => Math.min(word.length, ...entry.words.map((own) => distance(word, own))));
    return { id: entry.model.id, gap: slips.reduce((sum, slip) => sum + slip, entry.version === version ? 0 : 0.5) };
  });
  return scored
    .sort((a, b) => a.gap - b.gap)
    .slice(0, SHOWN_NEAR)
    .map(({ id }) => id);
}

/** Nothing for a full slug that the list lacks: lists lag behind providers. */
function findModel(name: string, models: Model[]): Model | undefined {
  const found = candidates(name, models);
  if (found.length > 1) {
    const ids = found.map(({ id }) => id);
    throw new Refusal(
      "no_model",
      `The model name "${name}" is ambiguous. Name one of: ${someOf(ids, SHOWN_CANDIDATES)}.`,
      name,
    );
  }
  if (found[0] || FULL_SLUG.test(name)) return found[0];
  const near = models.length > 0 ? `Nearest: ${nearNames(name, models).join(", ")}` : "The backend lists none";
  throw new ModelUnavailable(`No model matches "${name}". ${near}. Give a full id, or see \`models\`.`);
}

function checkEffort(effort: string, levels: string[], owner: string): string {
  const level = levels.find((known) => known.toLowerCase() === effort.toLowerCase());
  if (level) return level;
  const way = levels.length > 0 ? `Use one of: ${levels.join(", ")}` : "It has no levels, so leave effort out";
  throw new Refusal("no_model", `${owner} has no effort "${effort}". ${way}.`, effort);
}

/** Turns what a user typed into what the backend takes. A `#effort` suffix beats `effort`, which may be a default. */
export function resolveModel(name: string | undefined, effort: string | undefined, models: Model[]): Choice {
  if (name && name.length > LONGEST_NAME)
    throw new Refusal("past_limit", `A model name may have ${LONGEST_NAME} characters.`);
  const [typed, ...suffix] = (name ?? "").split("#").map((part) => part.trim());
  const level = suffix.join("#") || effort?.trim() || undefined;
  if (!typed) {
    const levels = [...new Set(models.flatMap(({ efforts }) => efforts))];
    return { effort: level && checkEffort(level, levels, "This backend") };
  }
  const model = findModel(typed, models);
  if (!model) return { model: typed, effort: level?.toLowerCase() };
  return { model: model.id, effort: level && checkEffort(level, model.efforts, model.id) };
}

/** Every model that a loose name fits, or whose id holds the query, in the list's order. */
export function matchModels(query: string, models: Model[]): Model[] {
  const text = query.trim().toLowerCase();
  const fits = new Set(fitting(parse(text), models).map(({ model }) => model));
  return models.filter((model) => fits.has(model) || model.id.toLowerCase().includes(text));
}

/** The backend of the model's own maker. A `provider/id` says for itself where it runs. */
export function impliedBackend(name: string): "codex" | "gemini" | "claude" | undefined {
  if (name.includes("/")) return undefined;
  const { words } = parse(name);
  if (words.includes("gemini")) return "gemini";
  if (words.some((word) => CLAUDE_WORDS.has(word))) return "claude";
  return words.some((word) => CODEX_WORDS.has(word)) || /^\s*o\d/i.test(name) ? "codex" : undefined;
}
