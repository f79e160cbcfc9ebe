import { Argument, InvalidArgumentError, Option } from "commander";
import type { Field } from "../catalog.ts";

/** How a field of a tool's input is written on the command line. The daemon checks the values. */

/** Lists whose items never hold a comma, as a glob, a regex or a path may. */
const COMMA_SEPARATED = ["states", "after", "agent_ids", "network"];
/** A glob or a regex may start with a bracket too, but hardly with a quote or a brace behind it. */
const JSON_LIST = /^\s*\[\s*["{].*["}]\s*\]\s*$/s;

function json(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new InvalidArgumentError(`It is not valid JSON. Write it as in '{"key": "value"}'.`);
  }
}

function fieldValue(field: Field, text: string): unknown {
  if (field.type === "integer" || field.type === "number")
    return text.trim() === "" || Number.isNaN(Number(text)) ? text : Number(text);
  const takesObject = [field, ...(field.anyOf ?? [])].some(({ type }) => type === "object");
  if (!takesObject) return text;
  if (/^\s*\{(?!item\})/.test(text)) return json(text);
  return field.required?.length === 1 ? { [String(field.required[0])]: text } : text;
}

const itemsOf = (field: Field): Field | undefined => field.items ?? field.anyOf?.find(({ items }) => items)?.items;

function parser(name: string, field: Field): (text: string, earlier: unknown) => unknown {
  const items = itemsOf(field);
  if (!items) return (text) => fieldValue(field, text);
  const list = (text: string): unknown => {
    if (JSON_LIST.test(text) || text === "[]") return json(text);
    return COMMA_SEPARATED.includes(name) ? text.trim().split(/\s*,\s*/) : fieldValue(items, text);
  };
  // A field such as `network` takes either one of a few words, or a list.
  const words = field.anyOf?.flatMap((choice) => choice.enum ?? []) ?? [];
  return (text, earlier) => {
    if (earlier !== undefined && words.some((word) => word === text || word === earlier))
      throw new InvalidArgumentError(`${words.join(" and ")} cannot be combined with another value.`);
    // A field such as `fallback_model` takes either one object, or a list.
    const alone = fieldValue(field, text);
    if (typeof alone === "object") return alone;
    return words.includes(text) ? text : [earlier ?? [], list(text)].flat();
  };
}

function help(field: Field): string {
  const { description = "", type, properties = {} } = field;
  if (type === "object" && Object.keys(properties).length)
    return `${description}. JSON with ${Object.keys(properties).join(", ")}`;
  return itemsOf(field) ? `${description}. May be repeated` : description;
}

export function optionsFor(name: string, field: Field): Option[] {
  const flag = name.replaceAll("_", "-");
  if (field.type === "boolean") {
    // Both forms exist, since the config may have turned the option on.
    const [on, off] = [new Option(`--${flag}`, help(field)), new Option(`--no-${flag}`, help(field))];
    return [on.hideHelp(field.default === true), off.hideHelp(field.default !== true)];
  }
  if (field.anyOf?.some(({ type }) => type === "boolean")) {
    const keys = Object.keys(field.anyOf.find(({ properties }) => properties)?.properties ?? {});
    const on = new Option(`--${flag} [json]`, `${help(field)}. May take JSON with ${keys.join(", ")}`).argParser(json);
    return [on, new Option(`--no-${flag}`, help(field)).hideHelp()];
  }
  const placeholder = { integer: "number", object: "json" }[field.type ?? ""] ?? "value";
  const option = new Option(`--${flag} <${placeholder}>`, help(field)).argParser(parser(name, field));
  // For the help and for completion. `choices()` would replace the parser.
  option.argChoices = field.enum ?? field.items?.enum;
  return [option];
}

export function argumentFor(name: string, field: Field, required: boolean): Argument {
  const spelled = `${name}${field.type === "array" ? "..." : ""}`;
  return new Argument(required ? `<${spelled}>` : `[${spelled}]`, field.description).argParser(parser(name, field));
}
