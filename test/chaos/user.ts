import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const USERS_FOLDER = "mine";
const MOST_FILES = 12;

/** Someone who goes on saving files beside the agents, in place or by a rename as editors do. */
export function savingUser(world, story, dice) {
  const saved = new Map();
  world.write({ [`${USERS_FOLDER}/.keep`]: "" });
  const requireKept = (file) =>
    story.require(world.exists(file) && world.read(file) === saved.get(file), `lost edit: the user's ${file}`);
  return {
    async save() {
      const file = `${USERS_FOLDER}/${dice.below(MOST_FILES)}.txt`;
      if (saved.has(file)) requireKept(file);
      saved.set(file, `save ${++story.saves}\n`);
      const [path, byRename] = [join(world.project, file), dice.chance(0.5)];
      writeFileSync(byRename ? `${path}~` : path, saved.get(file));
      if (byRename) renameSync(`${path}~`, path);
      await Bun.sleep(dice.below(100));
    },
    audit: () => [...saved.keys()].forEach(requireKept),
  };
}
