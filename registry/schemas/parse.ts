import { distance } from "fastest-levenshtein";
import { z } from "zod";
import { Refusal } from "../refusal.ts";
import type { Code } from "./problems.ts";

/** A sentence that offers the names close to a mistyped one, or nothing if none is. */
export function nearNames(typed: string, names: string[]): string {
  const wanted = typed.toLowerCase().slice(0, 100);
  const near = names
    .map((name) => ({ name, lower: name.toLowerCase() }))
    .map(({ name, lower }) => ({
      name,
      apart: lower.includes(wanted) ? Math.min(1, distance(wanted, lower)) : distance(wanted, lower),
    }))
    .filter(({ apart }) => apart <= Math.max(2, wanted.length / 3) && apart < wanted.length)
    .sort((a, b) => a.apart - b.apart)
    .slice(0, 3);
  return near.length ? `Did you mean ${near.map(({ name }) => name).join(" or ")}?` : "";
}

function explain(issue: z.core.$ZodIssue, known: string[]): string {
  const field = z.core.toDotPath(issue.path);
  if (issue.code === "unrecognized_keys" && !field) {
    const unknown = issue.keys.slice(0, 5).map((key) => key.slice(0, 100));
    const hint = nearNames(unknown[0] ?? "", known) || `The known ones are: ${known.join(", ") || "none"}.`;
    return `${unknown.join(", ")} is not known. ${hint}`;
  }
  return `${field ? `${field}: ` : ""}${issue.message.replace(/^Invalid input: /, "").slice(0, 300)}.`;
}

/** Parses outside data, or refuses it by naming `source` and each bad field. */
export function parse<Schema extends z.ZodObject>(
  schema: Schema,
  data: unknown,
  source: string,
  code: Code = "invalid_input",
): z.output<Schema> {
  const parsed = schema.safeParse(data, { error: ({ input }) => (input === undefined ? "is required" : undefined) });
  if (parsed.success) return parsed.data;
  const byField = Map.groupBy(parsed.error.issues, ({ path }) => z.core.toDotPath(path));
  const firsts = [...byField.values()].flatMap((issues) => issues.slice(0, 1));
  const problems = firsts.slice(0, 5).map((issue) => explain(issue, Object.keys(schema.shape)));
  throw new Refusal(code, `${source}: ${problems.join(" ")}`, [...byField.keys()].find(Boolean));
}
