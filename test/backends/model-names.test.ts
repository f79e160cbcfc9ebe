import { expect, test } from "bun:test";
import { ModelUnavailable } from "../../registry/backends/failures.ts";
import { impliedBackend, matchModels, resolveModel } from "../../registry/backends/model-names.ts";

const list = (ids, efforts = []) => ids.split(/\s+/).map((id) => ({ id, efforts, priced: false }));
const codex = [
  ...list("gpt-6.1-sol gpt-6-sol", ["low", "high", "max"]),
  ...list("gpt-6-luna gpt-5.6-sol gpt-5.6-terra gpt-5.10-terra gpt-5.5 gpt-5.5-mini gpt-5.4-mini", ["low", "high"]),
];
const many = list(`anthropic/claude-sonnet-4-5 anthropic/claude-sonnet-4-5-20250929 anthropic/claude-sonnet-4-20250514
  anthropic/claude-3-5-sonnet-20240620 anthropic/claude-3-5-sonnet-20241022 anthropic/claude-opus-4-1
  openrouter/anthropic/claude-opus-4.1 google/gemini-2.5-pro google/gemini-2.5-pro-preview-05-06
  google/gemini-3-pro-preview google/gemini-3-pro-image-preview google/gemini-2.0-flash-001 google/gemini-3.1-flash-lite
  openai/gpt-4 openai/gpt-4o openai/gpt-4o-2024-08-06 openai/o3 openai/o3-mini openai-codex/gpt-5.3-codex
  openai-codex/gpt-5.4 groq/llama-3.1-8b groq/llama-3.1-70b ollama/qwen3:32b`);

test.each([
  ["gpt-6-sol", "gpt-6-sol"],
  ["sol 6", "gpt-6-sol"],
  [" SOL6 ", "gpt-6-sol"],
  ["sol-6.0", "gpt-6-sol"],
  ["gpt 6 luna", "gpt-6-luna"],
  ["5.6 Terra", "gpt-5.6-terra"],
  ["sol", "gpt-6.1-sol"],
  ["terra", "gpt-5.10-terra"],
  ["5.5", "gpt-5.5"],
  ["mini", "gpt-5.5-mini"],
  ["gpt-7-nova", "gpt-7-nova"],
  ["gpt-5.4", "gpt-5.4"],
  ["vendor/Model", "vendor/Model"],
])("on Codex's list, %p is %p", (name, id) => {
  expect(resolveModel(name, undefined, codex).model).toBe(id);
});

test.each([
  ["sonnet", "anthropic/claude-sonnet-4-5"],
  ["sonnet 4.5", "anthropic/claude-sonnet-4-5"],
  ["sonnet 4", "anthropic/claude-sonnet-4-20250514"],
  ["sonnet 3.5", "anthropic/claude-3-5-sonnet-20241022"],
  ["sonnet 3.5 2024-06-20", "anthropic/claude-3-5-sonnet-20240620"],
  ["claude-sonnet-4-5-20260101", "claude-sonnet-4-5-20260101"],
  ["Anthropic/Claude-Opus-4-1", "anthropic/claude-opus-4-1"],
  ["openrouter opus", "openrouter/anthropic/claude-opus-4.1"],
  ["gemini 2.5 pro", "google/gemini-2.5-pro"],
  ["gemini 2.5 pro preview", "google/gemini-2.5-pro-preview-05-06"],
  ["gemini pro", "google/gemini-3-pro-preview"],
  ["flash", "google/gemini-2.0-flash-001"],
  ["flash lite", "google/gemini-3.1-flash-lite"],
  ["gpt 4", "openai/gpt-4"],
  ["4o", "openai/gpt-4o"],
  ["o3", "openai/o3"],
  ["codex", "openai-codex/gpt-5.3-codex"],
  ["llama 3.1 70b", "groq/llama-3.1-70b"],
  ["qwen 3", "ollama/qwen3:32b"],
])("on a list with providers and snapshots, %p is %p", (name, id) => {
  expect(resolveModel(name, undefined, many).model).toBe(id);
});

test("every listed id resolves to itself", () => {
  for (const models of [codex, many]) {
    for (const { id } of models) expect(resolveModel(id.toUpperCase(), undefined, models).model).toBe(id);
  }
});

test("an ambiguous name is refused with its candidates", () => {
  expect(() => resolveModel("gpt 6", undefined, codex)).toThrow("one of: gpt-6-sol, gpt-6-luna.");
  expect(() => resolveModel("gpt-6", undefined, codex)).toThrow("ambiguous");
  expect(() => resolveModel("gpt", undefined, codex)).toThrow("ambiguous");
  expect(() => resolveModel("opus", undefined, many)).toThrow("claude-opus-4-1, openrouter/anthropic/claude-opus-4.1");
});

test("a loose name that matches nothing is unavailable, with the nearest names first", () => {
  for (const name of ["sol 7", "sol 5", "gpt 5.4", "?"]) {
    expect(() => resolveModel(name, undefined, codex)).toThrow(ModelUnavailable);
  }
  expect(() => resolveModel("lunna 6", undefined, codex)).toThrow("Nearest: gpt-6-luna,");
  expect(() => resolveModel("x".repeat(201), undefined, codex)).toThrow("200 characters");
});

test("effort is checked against the model's own levels", () => {
  expect(resolveModel("sol 6#MAX", "low", codex)).toEqual({ model: "gpt-6-sol", effort: "max" });
  expect(resolveModel(undefined, "high", codex)).toEqual({ effort: "high" });
  expect(resolveModel("gpt-7-nova#ultra", undefined, codex)).toEqual({ model: "gpt-7-nova", effort: "ultra" });
  expect(resolveModel(undefined, undefined, codex)).toEqual({});
  expect(() => resolveModel("luna", "max", codex)).toThrow('gpt-6-luna has no effort "max". Use one of: low, high.');
  expect(() => resolveModel("sonnet#high", undefined, many)).toThrow("leave effort out");
  expect(() => resolveModel(undefined, "hihg", codex)).toThrow("low, high, max");
});

test("a query lists every model that it fits", () => {
  const ids = (query) => matchModels(query, codex).map(({ id }) => id);
  expect(ids("gpt 6")).toEqual(["gpt-6-sol", "gpt-6-luna"]);
  expect(ids("TERR")).toEqual(["gpt-5.6-terra", "gpt-5.10-terra"]);
  expect(ids("nova")).toEqual([]);
});

test("a name implies its maker's backend, unless it names a provider", () => {
  for (const name of ["sol 6", "Sol6#max", "5.6 terra", "gpt-7-nova", "o3"]) expect(impliedBackend(name)).toBe("codex");
  expect(impliedBackend("gemini 3 pro")).toBe("gemini");
  for (const name of ["opus", "sonnet#high", "claude-haiku-5-5"]) expect(impliedBackend(name)).toBe("claude");
  for (const name of ["openai/gpt-6-sol", "google/gemini-3-pro", "anthropic/sonnet", "solar 2"]) {
    expect(impliedBackend(name)).toBeUndefined();
  }
});

test("Claude's models go by their family, and the large window only when it is named", () => {
  const ids = ["claude-opus-5-6", "claude-opus-5-6[1m]", "claude-sonnet-5-6", "claude-sonnet-4-5-20250929"];
  const models = ids.map((id) => ({ id, efforts: ["low", "high"], priced: true }));
  expect(resolveModel("opus", undefined, models).model).toBe("claude-opus-5-6");
  expect(resolveModel("opus[1m]", undefined, models).model).toBe("claude-opus-5-6[1m]");
  expect(resolveModel("sonnet#high", undefined, models)).toEqual({ model: "claude-sonnet-5-6", effort: "high" });
  expect(resolveModel("Sonnet 4.5", undefined, models).model).toBe("claude-sonnet-4-5-20250929");
});
