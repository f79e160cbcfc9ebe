import { systemPath } from "../processes/path.ts";
import { messageOf } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";

/** The start of a command line that is known to work, or why there is none. */
type Probe = { argv: string[] } | { problem: string };

export const SEATBELT = "/usr/bin/sandbox-exec";
const PROBE_MS = 20_000;
/** A user who follows the advice should not have to restart the daemon. */
const FAILURE_KEPT_MS = 60_000;

const probes = new Map<string, { result: Promise<Probe>; expires: number }>();

async function failureOf(argv: string[]): Promise<string | undefined> {
  try {
    const child = Bun.spawn(argv, { cwd: "/", env: {}, stdio: ["ignore", "ignore", "pipe"], timeout: PROBE_MS });
    const [words, code] = await Promise.all([child.stderr.text(), child.exited]);
    return code === 0 ? undefined : words.trim().slice(0, 200) || `${argv[0]} exited with code ${code}`;
  } catch (error) {
    return messageOf(error);
  }
}

function problem(cause: string, advice: string): Probe {
  const level = "only the gate applies: out-of-scope shell writes are reported, not prevented";
  return { problem: `No OS sandbox (${cause}), so ${level}, and read-only agents have no shell. ${advice}` };
}

async function probeSeatbelt(): Promise<Probe> {
  const failure = await failureOf([SEATBELT, "-p", "(version 1)(allow default)", "/usr/bin/true"]);
  return failure ? problem(failure, "Start the daemon outside any other sandbox.") : { argv: [SEATBELT] };
}

async function probeBubblewrap(PATH: string): Promise<Probe> {
  const bwrap = Bun.which("bwrap", { PATH });
  if (!bwrap) return problem("bwrap was not found", "Install the `bubblewrap` package for full protection.");

  // There is no process namespace, so that a server outlives its command and a later command can stop it.
  const base = [bwrap, "--ro-bind", "/", "/", "--bind", "/proc", "/proc"];
  // Root keeps its powers over files, but neither the power to undo mounts nor the raw disks.
  const asRoot = [...base, "--dev", "/dev", "--cap-drop", "ALL"];
  const powers = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "NET_BIND_SERVICE"].flatMap((cap) => ["--cap-add", `CAP_${cap}`]);
  const ways =
    process.getuid?.() === 0
      ? [
          [...asRoot, ...powers],
          [...asRoot, "--unshare-user"],
        ]
      : [[...base, "--dev-bind", "/dev", "/dev"]];
  let failure: string | undefined;
  for (const argv of ways) {
    failure = await failureOf([...argv, "/bin/sh", "-c", ":"]);
    if (!failure) return { argv };
  }
  return problem(
    `${failure}`,
    "For full protection let bwrap make user namespaces: on Ubuntu 24.04 and later, give it an AppArmor profile or set the sysctl kernel.apparmor_restrict_unprivileged_userns=0.",
  );
}

export function probeSandbox(env: Env): Promise<Probe> {
  const PATH = systemPath(env);
  const known = probes.get(PATH);
  if (known && known.expires > Date.now()) return known.result;
  const entry = { result: process.platform === "darwin" ? probeSeatbelt() : probeBubblewrap(PATH), expires: Infinity };
  probes.set(PATH, entry);
  void entry.result.then((result) => {
    if ("problem" in result) entry.expires = Date.now() + FAILURE_KEPT_MS;
  });
  return entry.result;
}

/** Why this caller's commands cannot be sandboxed, what holds instead, and how to mend it. Nothing if they can. */
export async function sandboxProblem(env: Env): Promise<string | undefined> {
  const probe = await probeSandbox(env);
  return "problem" in probe ? probe.problem : undefined;
}
