import ignore from "ignore";
import { toText } from "../git/byte-paths.ts";
import { type Git, textRecords } from "../git/git.ts";
import { Refusal } from "../refusal.ts";
import type { Secrets } from "../secrets.ts";
import { someOf } from "../text.ts";

// What a push may carry.

const CI_DEFINITIONS = ignore().add([
  ...["/.github/workflows/", "/.github/actions/", "/.gitea/", "/.forgejo/", "action.yml", "action.yaml"],
  ...["*.gitlab-ci.yml", "/.gitlab/", "/.circleci/", "/.buildkite/", "/.woodpecker*", "/.drone.*", "/.travis.yml"],
  ...["Jenkinsfile*", "azure-pipelines*", "/.azure-pipelines/", "/bitbucket-pipelines.yml", "appveyor.yml"],
  ...["/.appveyor.yml", "/.cirrus.*", "/.semaphore/", "/.teamcity/", "/.tekton/", "cloudbuild.y*ml", "buildspec.y*ml"],
]);

/** An agent's part of a commit. With no `paths`, it is the whole. */
export interface Work {
  agent: string;
  paths: string[];
}

interface Commit {
  id: string;
  subject: string;
}

/** The commits that lead to `tip` and to none of `published`. Those of `published` that git lacks are left out. */
export async function commitsBeyond(git: Git, tip: string, published: Iterable<string>): Promise<Commit[]> {
  const input = [tip, ...[...published].map((id) => `^${id}`), ""].join("\n");
  const listed = toText(await git(["rev-list", "--ignore-missing", "--pretty=oneline", "--stdin"], { input }));
  return [...listed.matchAll(/^(\w+) (.*)/gm)].map(([, id = "", subject = ""]) => ({ id, subject }));
}

export function refuseUsersCommits(commits: Commit[], branch: string): void {
  if (commits.length === 0) return;
  const names = commits.map(({ id, subject }) => `${id.slice(0, 8)} ${JSON.stringify(subject)}`);
  throw new Refusal(
    "user_only",
    `Nothing was pushed, because ${branch} would carry commits of yours that the remote lacks: ${someOf(names, 10)}. ` +
      "Push those yourself first, or check out a branch without them.",
    commits.map(({ id }) => id),
  );
}

/**
 * A pushed branch runs with the repository's secrets. Each commit counts, since a later one cannot take a secret back.
 * Of a merge, what differs from both parents counts.
 */
export async function refuseRiskyWork(
  git: Git,
  commit: string,
  { agent, paths }: Work,
  secrets: Secrets,
): Promise<void> {
  const changes = (...options: string[]): Promise<string> =>
    git(["--literal-pathspecs", "diff-tree", "-r", "-c", "--root", "--no-renames", ...options, commit, "--", ...paths]);
  const files = textRecords(await changes("--no-commit-id", "--name-only", "-z"));
  const definitions = files.filter((file) => CI_DEFINITIONS.ignores(file));
  const refuse = (why: string): never => {
    const cause = `Nothing was pushed, because the work of ${agent} ${why}. Read it, and name ${agent} to push it anyway.`;
    throw new Refusal("user_only", cause, agent);
  };
  if (definitions.length > 0) refuse(`changes what CI runs, in: ${someOf(definitions)}`);
  const patch = toText(await changes("--format=%B", "--text", "--unified=0"));
  if (secrets.occurIn(patch.replace(/(^|\n)(-|@@ )[^\n]*/g, ""))) refuse("holds a known secret");
}
