import { Client } from "../client/client.ts";

/**
 * The two ways to the daemon that a live view needs. `starting` starts it, and does so again after a crash. `passive`
 * never does, so a view that is left open does not undo `deleg8 daemon stop`.
 */
export async function viewer(): Promise<{ starting: Client; passive: Client }> {
  const starting = new Client({ whole: true });
  await starting.call("attend", {});
  return { starting, passive: new Client({ passive: true }) };
}
