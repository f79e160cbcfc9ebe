import type { Launch } from "../contract.ts";
import { Pool } from "../pool.ts";
import { type OmpHost, startLone, startShared } from "./host.ts";

/** One omp session in some process. */
export interface Seat {
  readonly id: string;
  readonly host: OmpHost;
  /** Ends the session, and its process unless that is shared. */
  vacate(): Promise<void>;
}

const sharedHosts = new Pool(startShared);

export async function loneSeat(launch: Launch, cwd: string, signal: AbortSignal): Promise<Seat> {
  const host = await startLone(launch, cwd, signal);
  return { id: host.seat, host, vacate: host.end };
}

export async function sharedSeat(launch: Launch, cwd: string): Promise<Seat> {
  const { host, release } = await sharedHosts.lease(launch);
  try {
    const id = await host.newSeat(cwd);
    return { id, host, vacate: () => host.closeSeat(id).finally(release) };
  } catch (error) {
    release();
    throw error;
  }
}

export function hasSharedHost(launch: Launch): boolean {
  return sharedHosts.has(launch);
}
