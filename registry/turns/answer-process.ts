import { Ajv, type ErrorObject } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import addFormats from "ajv-formats";

// Checks one answer in a process of its own: a schema's patterns and references can make that endless.
const { schema, data } = await Bun.stdin.json();
const { $schema = "", ...rest } = schema;
const Validator = /draft-0/.test($schema) ? Ajv : /2019/.test($schema) ? Ajv2019 : Ajv2020;
// A misspelt keyword is refused, since it would let every answer through.
const ajv = addFormats(new Validator({ allErrors: true, allowMatchingProperties: true, logger: false }));

function inWords({ instancePath, message, params }: ErrorObject): string {
  const detail = params.additionalProperty ?? params.unevaluatedProperty ?? params.allowedValues ?? params.allowedValue;
  return `${instancePath || "the answer"} ${message}${detail === undefined ? "" : `: ${JSON.stringify(detail)}`}`;
}

try {
  if (rest.$async) throw new Error("$async is not part of JSON Schema");
  const validate = ajv.compile(rest);
  if (data !== undefined) validate(data);
  await Bun.write(Bun.stdout, JSON.stringify((validate.errors ?? []).slice(0, 20).map(inWords)));
} catch (error) {
  await Bun.write(Bun.stderr, (error as Error).message);
  process.exit(1);
}
