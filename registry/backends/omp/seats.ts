import { SessionState } from "../acp/protocol.ts";
import type { Launch } from "../contract.ts";
import { Pool } from "../pool.ts";
import { type OmpHost, type SharedHost, startLone, startShared } from "./host.ts";

/** One omp session in some process. */
export interface Seat {
  readonly id: string;
  readonly host: OmpHost;
  /** Ends the session, and its process unless that is shared. */
  vacate(): Promise<void>;
}

const sharedHosts = new Pool<SharedHost>();

export async function loneSeat(launch: Launch, cwd: string, signal: AbortSignal): Promise<Seat> {
  const host = await startLone(launch, cwd, signal);
  return { id: host.seat, host, vacate: host.end };
}

export async function sharedSeat(launch: Launch, cwd: string): Promise<Seat> {
  const { host, release } = await sharedHosts.lease(launch.key, () => startShared(launch));
  try {
    const { sessionId = "" } = SessionState.parse(await host.acp.call("session/new", { cwd, mcpServers: [] }));
    const vacate = async (): Promise<void> => {
      // It fails only if the process has ended, and the session with it.
      await host.acp.call("session/close", { sessionId }).catch(() => {});
      release();
    };
    return { id: host.line.take(sessionId), host, vacate };
  } catch (error) {
    release();
    throw error;
  }
}

export function hasSharedHost(launch: Launch): boolean {
  return sharedHosts.has(launch.key);
}
