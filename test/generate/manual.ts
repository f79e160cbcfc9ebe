import { z } from "zod";
import { agentToolInputs } from "../../registry/backends/agent-tools.ts";
import { adapterFor } from "../../registry/backends/installed.ts";
import { BUILT_IN } from "../../registry/config/programs.ts";
import { configKeys } from "../../registry/schemas/config.ts";
import { limits } from "../../registry/schemas/limits.ts";
import { CODES } from "../../registry/schemas/problems.ts";
import { agent, output } from "../../registry/schemas/results.ts";
import { operations } from "../../server/operations.ts";

const row = (cells) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
const table = (head, rows) => [row(head), `|${"---|".repeat(head.length)}`, ...rows.map(row)].join("\n");
const code = (text) => `\`${text}\``;

function typeOf({ enum: choices, const: only, anyOf, type, items, properties }) {
  if (choices ?? only) return (choices ?? [only]).map(code).join(", ");
  if (properties?.activity) return "[agents](#an-agent)";
  if (anyOf) return anyOf.map(typeOf).join(" or ");
  if (items) return `list of ${typeOf(items)}`;
  return properties ? code(`{${Object.keys(properties).join(", ")}}`) : (type ?? "any");
}

function fields(schema, first, io = "output") {
  const { properties, required = [] } = z.toJSONSchema(schema, { io });
  const rows = Object.entries(properties).map(([name, field]) => {
    const notes = [
      field.description,
      "default" in field && `Default ${code(field.default)}`,
      io === "input" && required.includes(name) && "Required",
    ];
    return [code(name), typeOf(field), notes.filter(Boolean).join(". ")];
  });
  return table([first, "Type", "Meaning"], rows);
}

function result(schema) {
  if (schema === agent) return "Returns [an agent](#an-agent).";
  if (schema === output) {
    const own = output.omit(Object.fromEntries(Object.keys(agent.shape).map((name) => [name, true])));
    return `Returns fields of [an agent](#an-agent), and:\n\n${fields(own, "Result")}`;
  }
  if (schema.options) return `${fields(schema.options[0], "Result")}\n\nWith \`all\`, a list of those as \`agents\`.`;
  return fields(schema, "Result");
}

function tool([name, { description, input, output, tool }]) {
  const example = `\`\`\`sh\ndeleg8 ${tool.example}\n\`\`\``;
  return [`## ${name}`, description, example, fields(input, "Argument", "input"), result(output)].join("\n\n");
}

async function abilities() {
  const names = { steer: "`mode: steer`", fork: "`fork_from`", images: "`images`", sessions: "`session_id`" };
  const adapters = await Promise.all([...BUILT_IN, "another"].map(adapterFor));
  const rows = Object.entries(names).map(([ability, name]) => [
    name,
    ...adapters.map(({ lacks }) => (lacks.includes(ability) ? "refused" : "yes")),
  ]);
  const confinement = [
    "The OS sandbox encloses",
    ...adapters.map((adapter) => (adapter.confinement === "command" ? "each command" : "the process")),
  ];
  return table(["", ...BUILT_IN, "other ACP agents"], [...rows, confinement]);
}

/** What goes between `<!-- NAME -->` and `<!-- end -->` in the manual. */
export const sections = {
  tools: () =>
    Object.entries(operations)
      .filter(([, operation]) => operation.tool)
      .map(tool)
      .join("\n\n"),
  agent: () => fields(agent, "Field"),
  "agent tools": () =>
    table(
      ["Tool", "Meaning"],
      Object.entries(agentToolInputs).map(([name, { shape, description }]) => [
        code(`${name}(${Object.keys(shape).join(", ")})`),
        description,
      ]),
    ),
  keys: () => fields(configKeys, "Key", "input"),
  limits: () =>
    table(
      ["At most", "Of"],
      Object.values(limits).map(({ most, of }) => [most.toLocaleString("en"), of]),
    ),
  abilities,
  codes: () =>
    table(
      ["Code", "Meaning"],
      Object.entries(CODES).map(([name, [meaning]]) => [code(name), meaning]),
    ),
};
