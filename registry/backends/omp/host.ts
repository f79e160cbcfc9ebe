import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { log } from "../../log.ts";
import { type Child, startProcess } from "../../processes/start.ts";
import { Refusal } from "../../refusal.ts";
import type { Env } from "../../schemas/home.ts";
import { AcpHost } from "../acp/host.ts";
import { SessionState } from "../acp/protocol.ts";
import type { Launch } from "../contract.ts";
import { ModelUnavailable } from "../failures.ts";
import { readFrames, writeFrame } from "../frames.ts";
import type { Host } from "../pool.ts";
import { Line } from "./line.ts";

const START_MS = 120_000;
export const LOG_IN = "Run `omp` and `/login`, or set a provider's API key in your environment.";

const Frame = z.object({ type: z.string(), id: z.string() }).partial().catch({});

/** An omp process with the shim in it. */
export interface OmpHost extends Host {
  readonly pid: number;
  readonly exited: Promise<string>;
  readonly line: Line;
}

interface SharedHost extends OmpHost {
  newSeat(cwd: string): Promise<string>;
  closeSeat(id: string): Promise<void>;
}

interface Start {
  line: Line;
  argv: string[];
  /** omp runs on Bun, which would load the `.env` and `bunfig.toml` of a project that it started in. */
  neutral: string;
  env: Env;
}

async function prepare(launch: Launch, shared: boolean, mode: string[]): Promise<Start> {
  const neutral = join(launch.home.backends, "omp");
  await mkdir(neutral, { recursive: true, mode: 0o700 });
  const line = new Line(launch.home, { neutral, shared });
  const argv = [
    ...launch.command,
    ...mode,
    // Unlike `-e`, this loads no other extension or hook, and omp exits if it fails to load.
    ...["--trusted-extension", join(import.meta.dir, "shim", "extension.ts")],
    ...["--config", join(import.meta.dir, "settings.yml")],
    ...["--approval-mode", "yolo", "--allow-home"],
  ];
  // Each running agent holds a request open, and Bun queues those past the 256th.
  const env = { BUN_CONFIG_MAX_HTTP_REQUESTS: "4096", ...launch.env, DELEG8_GATE: line.address };
  return { line, argv, neutral, env };
}

/** `omp --mode rpc`, whose one seat is in `cwd`. `signal` gives up the start. */
export async function startLone(launch: Launch, cwd: string, signal: AbortSignal): Promise<OmpHost & { seat: string }> {
  const { line, argv, neutral, env } = await prepare(launch, false, ["--mode", "rpc", "--cwd", cwd]);
  const child = await line.serve(async () => {
    signal.throwIfAborted();
    return startProcess(argv, neutral, env);
  });
  const end = (): void => void child.end();
  using _overdue = setTimeout(end, START_MS);
  signal.addEventListener("abort", end);
  try {
    const exited = child.exited.then((reason) => Promise.reject(startFailure(reason)));
    await Promise.race([untilServing(child), exited]);
    return { pid: child.pid, exited: child.exited, end: child.end, line, seat: line.take() };
  } catch (error) {
    await child.end();
    throw error;
  } finally {
    signal.removeEventListener("abort", end);
  }
}

/** Reads what the process prints for as long as it lives. It lists its commands once its extensions have started. */
function untilServing(child: Child): Promise<void> {
  const { promise, resolve } = Promise.withResolvers<void>();
  void (async () => {
    for await (const frame of readFrames(child)) {
      const { type, id } = Frame.parse(frame);
      // Nobody is there to approve a tool that the user's settings want asked about.
      if (type === "extension_ui_request") {
        writeFrame(child, { type: "extension_ui_response", id, cancelled: true });
      }
      if (type === "available_commands_update") resolve();
      if (type === "extension_error") log(`omp: ${JSON.stringify(frame)}`);
    }
  })();
  return promise;
}

function startFailure(reason: string): Refusal {
  if (/No models available|Set an API key/.test(reason)) {
    return new ModelUnavailable(`omp has no model that it can use. ${LOG_IN}`);
  }
  return new Refusal(`omp did not start: ${reason}\nRun \`deleg8 doctor\`.`);
}

/** `omp acp`, which makes seats on request. */
export async function startShared(launch: Launch): Promise<SharedHost> {
  const { line, argv, neutral, env } = await prepare(launch, true, ["acp"]);
  const acp = await line.serve(() => AcpHost.start("omp", argv, neutral, env));
  const host: SharedHost = {
    pid: acp.pid,
    exited: acp.exited,
    line,
    end: () => acp.end(),
    async newSeat(cwd: string): Promise<string> {
      const { sessionId = "" } = SessionState.parse(await acp.call("session/new", { cwd, mcpServers: [] }));
      return line.take(sessionId);
    },
    async closeSeat(sessionId: string): Promise<void> {
      // It fails only if the process has ended, and the session with it.
      await acp.call("session/close", { sessionId }).catch(() => {});
    },
  };
  try {
    // The shim loads with the first session, too late to keep its folder's settings out of that one.
    await host.closeSeat(await host.newSeat(neutral));
    return host;
  } catch (error) {
    await host.end();
    throw error;
  }
}
