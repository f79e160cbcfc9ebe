import { join } from "node:path";
import type { Call } from "../agents/call.ts";
import { readExpert } from "../config/experts.ts";
import { readConfig } from "../config/load.ts";
import { EXPERTS } from "../config/settings-files.ts";
import { accept, accepted, digestOf, pullRequestRefusal, type SettingsFile } from "../config/trust.ts";
import { namesIn } from "../files.ts";
import { isTracked } from "../git/tracked.ts";
import { messageOf } from "../refusal.ts";
import type { TrackedFile, TrustInput } from "../schemas/trust.ts";

/** The project's tracked config and experts that need trust. Accepts those whose digests are given. */
export async function trust({ fleet, caller }: Call, input: TrustInput): Promise<{ files: TrackedFile[] }> {
  const { root, home } = fleet;
  const { config, project } = await readConfig(root, caller.env);
  const files: TrackedFile[] = [];

  const consider = async (settings: SettingsFile): Promise<void> => {
    const { file, risky } = settings;
    if (Object.keys(risky).length === 0) return;
    const never = pullRequestRefusal(settings);
    if (never) throw never;
    const digest = digestOf(settings);
    if (input.accept.includes(digest)) await accept(home, settings);
    const earlier = accepted(home)[file];
    files.push({ file, state: earlier === digest ? "trusted" : earlier ? "changed" : "new", settings: risky, digest });
  };
  const folder = join(root, EXPERTS);
  const experts = namesIn(folder).flatMap((name) => (/\.md$/i.test(name) ? join(folder, name) : []));
  for (const file of [project?.file ?? [], experts.sort()].flat()) {
    if (!(await isTracked(file, caller.env))) continue;
    // A broken expert does not keep the others from being accepted.
    await Promise.try(() => (file === project?.file ? project : readExpert(file, config)))
      .then(consider)
      .catch((error) => files.push({ file, state: "refused", error: messageOf(error) }));
  }
  return { files };
}
