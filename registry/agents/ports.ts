import type { AgentRecord } from "../store/records.ts";

/** Below the ports that the system gives to outgoing connections, and clear of the usual ones of dev servers. */
const FIRST = 20_000;
const COUNT = 7000;

/** By port, the keys of the agents that were given one while this daemon ran. */
const holders = new Map<number, string>();

function isFree(port: number): boolean {
  try {
    Bun.listen({ hostname: "127.0.0.1", port, exclusive: true, socket: { data() {} } }).stop();
    return true;
  } catch {
    return false;
  }
}

/** The port for an agent's servers, which no other agent has. It keeps the one that it was told of if it can. */
export function takePort({ key, port: told }: AgentRecord): number {
  if (told && holders.get(told) === key) return told;
  const start = told ? told - FIRST : Number(Bun.hash.crc32(key));
  for (let tried = 0; ; tried++) {
    const port = FIRST + ((start + tried) % COUNT);
    if (tried < COUNT && (holders.has(port) || !isFree(port))) continue;
    holders.set(port, key);
    return port;
  }
}

export function freePort({ key, port = 0 }: AgentRecord): void {
  if (holders.get(port) === key) holders.delete(port);
}
