import { Client } from "../client/client.ts";

/**
 * The two ways to the daemon that a live view needs. `acting` starts it, and does so again after a crash. `looking`
 * never does, so a view that is left open does not undo `deleg8 daemon stop`.
 */
export async function viewer(): Promise<{ acting: Client; looking: Client }> {
  const acting = new Client({ whole: true });
  await acting.call("attend", {});
  return { acting, looking: new Client({ passive: true }) };
}
