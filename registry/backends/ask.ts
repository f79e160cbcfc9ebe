/**
 * Asks the daemon from a shim, which is deleg8's code inside a backend's process, so this imports nothing.
 * It rejects when the daemon gives no answer, which a shim must treat as a refusal.
 */
export async function ask<Answer>(address: string, question: unknown, signal?: AbortSignal): Promise<Answer> {
  // Bun gives up on a silent request after five minutes unless `timeout` is off.
  const options = { unix: address, method: "POST", body: JSON.stringify(question), signal, timeout: false };
  const response = await fetch("http://localhost/", options);
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()) as Answer;
}
