import { join } from "node:path";
import { namesIn } from "../files.ts";
import { packageRoot } from "../processes/bun.ts";
import { Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { reviewSchema } from "../schemas/review.ts";
import { findFile, readSettings, userHome } from "./settings-files.ts";

interface Expert {
  prompt: string;
  /** Of its answer, if its front matter has `result: review`. */
  schema?: object;
}

/** The project's, else the user's, else the bundled one. */
export async function loadExpert(name: string, projectRoot: string, env: Env): Promise<Expert> {
  const own = [projectRoot, userHome(env)].map((folder) => join(folder, ".claude", "deleg8", "experts"));
  const folders = [...own, join(packageRoot, "skill", "experts")];
  let file: string | undefined;
  for (const folder of folders) file ??= findFile(folder, `${name}.md`);
  if (!file) {
    const known = new Set(
      folders.flatMap(namesIn).flatMap((entry) => /^(.+)\.md$/.exec(entry.toLowerCase())?.[1] ?? []),
    );
    throw new Refusal(
      "not_found",
      `expert: there is no ${name}. Use one of ${[...known].join(", ")}, or write ${own[0]}/${name}.md.`,
      name,
    );
  }
  const { parseDocument } = await import("./front-matter.ts");
  const { settings, body } = parseDocument(readSettings(file), file);
  if (!body)
    throw new Refusal("bad_settings", `${file} holds no prompt. Write the expert's role below its front matter.`, file);
  if (settings.result !== undefined && settings.result !== "review")
    throw new Refusal(
      "bad_settings",
      `${file}: result can only be review. For another shape, give spawn a result_schema.`,
      file,
    );
  return { prompt: body, schema: settings.result ? reviewSchema() : undefined };
}
