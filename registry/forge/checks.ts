import { z } from "zod";
import { type Forge, PAGE } from "./forge.ts";

const LOG_READ = 500_000;
const LOG_KEPT = 6000;
const FAILED = ["failure", "error", "timed_out"];

/** A check of CI on one commit, whichever way the forge reports it. */
export interface CiCheck {
  name: string;
  state: "running" | "failed" | "other";
  url?: string;
  /** What the check says of itself. */
  summary: string;
  /** The job of GitHub Actions that has its log. */
  job?: number;
}

const text = z
  .string()
  .nullish()
  .transform((value) => value ?? "");
const stateOf = (isRunning: boolean, result: string): CiCheck["state"] =>
  isRunning ? "running" : FAILED.includes(result) ? "failed" : "other";

/** Gitea has `status` where GitHub has `state`. */
const status = z
  .object({ context: z.string(), state: text, status: text, description: text, target_url: text })
  .transform(
    ({ context, state, status, description, target_url }): CiCheck => ({
      // Gitea Actions names the event, which differs between a pull request and its base.
      name: context.replace(/ \((push|pull_request\w*)\)$/, ""),
      state: stateOf((state || status) === "pending", state || status),
      url: target_url || undefined,
      summary: description,
    }),
  );

const checkRun = z
  .object({
    id: z.number(),
    name: z.string(),
    status: z.string(),
    conclusion: text,
    html_url: text,
    output: z.object({ title: text, summary: text, text }),
    app: z.object({ slug: text }).nullish(),
  })
  .transform(
    ({ id, name, status, conclusion, html_url, output, app }): CiCheck => ({
      name,
      state: stateOf(status !== "completed", conclusion),
      url: html_url || undefined,
      summary: Object.values(output).filter(Boolean).join("\n"),
      job: app?.slug === "github-actions" ? id : undefined,
    }),
  );

const statuses = z.object({ statuses: z.array(status).nullish() }).transform(({ statuses }) => statuses ?? []);
const checkRuns = z.object({ check_runs: z.array(checkRun) }).transform(({ check_runs }) => check_runs);

/** The newest run of each check. */
export async function checksOn(forge: Forge, ref: string): Promise<CiCheck[]> {
  const all = async (shape: z.ZodType<CiCheck[]>, path: string, page = 1): Promise<CiCheck[]> => {
    const found = await forge.read(shape, `/commits/{ref}/${path}`, { ref, ...forge.page(page) });
    return found.length < PAGE ? found : [...found, ...(await all(shape, path, page + 1))];
  };
  return [...(await all(statuses, "status")), ...(forge.kind === "github" ? await all(checkRuns, "check-runs") : [])];
}

const giteaRuns = z.object({ workflow_runs: z.array(z.object({ id: z.int(), html_url: z.string() })) });
const giteaJobs = z.object({ jobs: z.array(z.object({ id: z.int(), html_url: z.string() })) });

/** A status of Gitea Actions names its job only by the address of its page. */
async function giteaJob(forge: Forge, head_sha: string, url = ""): Promise<number | undefined> {
  const [runPage, jobPage] = [/\/actions\/runs\/\d+/, /\/actions\/runs\/.*/].map((part) => part.exec(url)?.[0]);
  if (forge.kind !== "gitea" || !runPage || !jobPage) return undefined;
  const { workflow_runs } = await forge.read(giteaRuns, "/actions/runs", { head_sha });
  const run = workflow_runs.find(({ html_url }) => html_url.endsWith(runPage))?.id;
  const { jobs } = await forge.read(giteaJobs, "/actions/runs/{run}/jobs", { run });
  return jobs.find(({ html_url }) => html_url.endsWith(jobPage))?.id;
}

/** The end of a check's log, or else its summary. It is outside text, with known secrets redacted. */
export async function logOf(forge: Forge, commit: string, { job, url, summary }: CiCheck): Promise<string> {
  const read = async (): Promise<string> => {
    const id = job ?? (await giteaJob(forge, commit, url));
    return id ? forge.jobLog(id, LOG_READ) : "";
  };
  // A log may have expired, or be closed to this login.
  const log = await read().catch(() => "");
  // What follows the last error is the job's cleaning up.
  const upToError = /^.*##\[error\][^\n]*/s.exec(log)?.[0] ?? log;
  const plain = Bun.stripANSI(upToError.replace(/^\ufeff?\d{4}-\S+Z /gm, "") || summary);
  return forge.secrets.redact(plain).slice(-LOG_KEPT).toWellFormed();
}
