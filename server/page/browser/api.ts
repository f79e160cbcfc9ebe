export class NoDaemon extends Error {}

/** Calls one of the daemon's operations, through the command that serves the page. */
export async function call<Result>(operation: string, input: object, signal?: AbortSignal): Promise<Result> {
  const body = JSON.stringify({ operation, input });
  const response = await fetch(`call${location.search}`, { method: "POST", body, signal }).catch(() => {
    throw new Error("deleg8 ui has ended. Run it again, and open the new link.");
  });
  if (response.status === 503) throw new NoDaemon("The daemon is not running, so this is how things last stood.");
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
