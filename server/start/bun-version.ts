import { engines } from "../../package.json";

/** Why this Bun cannot run deleg8, if it cannot. Old releases must be able to load this file. */
export function bunProblem(): string | undefined {
  // A canary build counts as its release.
  if (Bun.semver.satisfies(Bun.version.replace(/-.*/, ""), engines.bun)) return undefined;
  return `deleg8 needs Bun ${engines.bun}, and ${process.execPath} is ${Bun.version}. Run \`bun upgrade\`.`;
}
