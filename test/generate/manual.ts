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

const codes = (names) => names.map(code).join(", ");
const keysOf = (schema) => Object.keys(schema.shape);
const without = (schema, names) =>
  z.object(Object.fromEntries(Object.entries(schema.shape).filter(([name]) => !names.includes(name))));

/** Shapes that the manual spells out once, each known by a key or a value of its own. */
const SPELLED_ELSEWHERE = {
  activity: "[agent](#an-agent)",
  input_tokens: "[usage](#usage)",
  timed_out: "[outcome](agents.md)",
  invalid_input: "[code](#refusals)",
  ways_out: "[refusal](#refusals)",
  seq: "[frame](#frames)",
  other_branches: "[result](#stop)",
};

function typeOf({ enum: choices, const: only, anyOf, type, items, properties = {} }) {
  const keys = Object.keys(properties);
  const mark = (choices ?? keys).find((key) => key in SPELLED_ELSEWHERE);
  if (mark) return SPELLED_ELSEWHERE[mark];
  if (choices ?? only) return codes(choices ?? [only]);
  if (anyOf) return anyOf.map(typeOf).join(" or ");
  if (items) return items.type === "string" && !items.enum ? "list" : `list of ${typeOf(items)}`;
  return keys.length > 0 ? code(`{${keys.join(", ")}}`) : (type ?? "any");
}

/** A type is given unless it is a string. */
function fields(schema, first, io = "output") {
  const { properties, required = [] } = z.toJSONSchema(schema, { io });
  const rows = Object.entries(properties).map(([name, field]) => {
    const notes = [
      field.description,
      "default" in field && `Default ${code(field.default)}`,
      io === "input" && required.includes(name) && "Required",
    ];
    const type = typeOf(field);
    return [type === "string" ? code(name) : `${code(name)}: ${type}`, notes.filter(Boolean).join(". ")];
  });
  return table([first, "Meaning"], rows);
}

/** Fields of an agent whose names say all. */
const PLAIN_FIELDS = ["agent_id", "state", "backend", "model", "effort", "machine", "batch", "session_id"];

/** What `send` takes and `spawn` explains. */
const AS_FOR_SPAWN = ["background", "images", "timeout_ms"];
const SETTINGS = ["own", "budget", "verify", "model", "sandbox", "denylist", "network"];

function argumentsOf(name, input) {
  if (name === "status") return "It takes `agent_id`.";
  if (name !== "send") return fields(input, "Argument", "input");
  const own = fields(without(input, [...AS_FOR_SPAWN, ...SETTINGS]), "Argument", "input");
  const settings = `${codes(SETTINGS)} replace the agent's, from this message on; an empty \`verify\` is none`;
  return `${own}\n\n${codes(AS_FOR_SPAWN)} are as for \`spawn\`. ${settings}.`;
}

function result(schema) {
  if (schema === agent) return "Returns [an agent](#an-agent).";
  if (schema === output)
    return `Returns fields of [an agent](#an-agent), and:\n\n${fields(without(output, keysOf(agent)), "Result")}`;
  if (!schema.options) return fields(schema, "Result");
  const shared = ["agent_id", "state", "outcome", "backend"];
  const own = fields(without(schema.options[0], shared), "Result");
  return `Returns its ${codes(shared)} and these; with \`all\`, a list of such results as \`agents\`.\n\n${own}`;
}

function tool([name, { description, input, output, tool }]) {
  const example = `\`\`\`sh\ndeleg8 ${tool.example}\n\`\`\``;
  return [`## ${name}`, description, example, argumentsOf(name, input), result(output)].join("\n\n");
}

async function abilities() {
  const names = { steer: "`mode: steer`", fork: "`fork_from`", images: "`images`", sessions: "`session_id`" };
  const adapters = await Promise.all([...BUILT_IN, "another"].map(adapterFor));
  const rows = Object.entries(names)
    .map(([ability, name]) => [name, ...adapters.map(({ lacks }) => (lacks.includes(ability) ? "refused" : "yes"))])
    .filter((cells) => cells.includes("refused"));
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
  agent: () => `Beside its ${codes(PLAIN_FIELDS)}, it has:\n\n${fields(without(agent, PLAIN_FIELDS), "Field")}`,
  "agent tools": () =>
    table(
      ["Tool", "Meaning"],
      Object.entries(agentToolInputs).map(([name, { shape, description }]) => [
        code(`${name}(${Object.keys(shape).join(", ")})`),
        description,
      ]),
    ),
  keys: () =>
    fields(
      without(
        configKeys,
        BUILT_IN.map((name) => `${name}_bin`),
      ),
      "Key",
      "input",
    ),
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
