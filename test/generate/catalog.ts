import { z } from "zod";
import { tools } from "../../server/operations.ts";

/** Bounds, patterns and unknown keys are left to the daemon's errors, which say more in less of the orchestrator's context. */
const LEFT_OUT = new Set([
  "$schema",
  "additionalProperties",
  "minLength",
  "maxLength",
  "minimum",
  "maximum",
  "exclusiveMinimum",
  "minItems",
  "maxItems",
  "pattern",
]);

function inputSchema(input) {
  const isKeyword = (key, value) => LEFT_OUT.has(key) && (typeof value !== "object" || key === "additionalProperties");
  const schema = z.toJSONSchema(input, { io: "input" });
  // A model's name says as much as its `{provider, modelId}`, so that form is only shown to be allowed.
  const short = (value) => (value?.properties?.modelId ? { type: "object" } : value);
  return JSON.parse(JSON.stringify(schema, (key, value) => (isKeyword(key, value) ? undefined : short(value))));
}

export function catalogText() {
  const rows = Object.entries(tools).map(([name, { description, effect, tool, input }]) => {
    const entry = { description, effect, tool, inputSchema: inputSchema(input) };
    return `  ${JSON.stringify(name)}: ${JSON.stringify(entry)}`;
  });
  return `{\n${rows.join(",\n")}\n}\n`;
}
