import { Argument, InvalidArgumentError, Option } from "commander";
import type { Field } from "../catalog.ts";

/** How a field of a tool's input is written on the command line. The daemon checks the values. */

function fieldValue(field: Field, text: string): unknown {
  if (field.type === "integer" || field.type === "number")
    return text.trim() === "" || Number.isNaN(Number(text)) ? text : Number(text);
  const takesObject = [field, ...(field.anyOf ?? [])].some(({ type }) => type === "object");
  if (!takesObject) return text;
  if (!text.trimStart().startsWith("{"))
    return field.required?.length === 1 ? { [String(field.required[0])]: text } : text;
  try {
    return JSON.parse(text);
  } catch {
    throw new InvalidArgumentError(`It is not valid JSON. Write it as in '{"key": "value"}'.`);
  }
}

function help({ description = "", enum: choices, items, type, properties = {} }: Field): string {
  const shape = type === "object" && `JSON with ${Object.keys(properties).join(", ")}`;
  const notes = [(choices ?? items?.enum)?.join(" | "), shape, type === "array" && "may be repeated"].filter(Boolean);
  return notes.length ? `${description} (${notes.join("; ")})` : description;
}

export function optionsFor(name: string, field: Field): Option[] {
  const flag = name.replaceAll("_", "-");
  if (field.type === "boolean") {
    // Both forms exist, since the config may have turned the option on.
    const [on, off] = [new Option(`--${flag}`, help(field)), new Option(`--no-${flag}`, help(field))];
    return [on.hideHelp(field.default === true), off.hideHelp(field.default !== true)];
  }
  const { items } = field;
  const parse = (text: string, earlier: unknown): unknown =>
    items ? [...((earlier as unknown[]) ?? []), fieldValue(items, text)] : fieldValue(field, text);
  return [new Option(`--${flag} <value>`, help(field)).argParser(parse)];
}

export function argumentFor(name: string, field: Field, required: boolean): Argument {
  const spelled = `${name}${field.type === "array" ? "..." : ""}`;
  return new Argument(required ? `<${spelled}>` : `[${spelled}]`, field.description);
}
