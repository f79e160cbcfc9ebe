import { join } from "node:path";
import { userHome } from "../../config/settings-files.ts";
import { namesIn, readText } from "../../files.ts";
import { ancestors } from "../../paths.ts";
import type { Env } from "../../schemas/home.ts";

/** A rule's decision is `allow` unless it says otherwise. */
function allows(rule: string): boolean {
  return !/decision\s*=\s*["'](forbidden|prompt)["']/.test(rule);
}

/** A file with a rule under which Codex runs a command without asking its client. */
export function fileWithAllowRule(env: Env, cwd: string): string | undefined {
  const projects = [cwd, ...ancestors(cwd)].map((folder) => join(folder, ".codex"));
  return [env.CODEX_HOME || join(userHome(env), ".codex"), "/etc/codex", ...projects]
    .flatMap((folder) => namesIn(join(folder, "rules")).map((name) => join(folder, "rules", name)))
    .filter((file) => file.endsWith(".rules"))
    .find((file) =>
      readText(file)
        .replace(/^\s*#.*/gm, "")
        .split("prefix_rule")
        .slice(1)
        .some(allows),
    );
}
