import { findable, type Tag, tagged } from "../processes/tags.ts";
import { type Protections, sandboxWrapper } from "../sandbox/probe.ts";
import type { Env } from "../schemas/home.ts";
import { withoutCheckout } from "./bounds.ts";
import type { Confinement } from "./contract.ts";
import type { Recorder, RecorderOwner } from "./recorder.ts";

/** What goes before a command's own argv: its environment, the OS sandbox and the watcher. `isCheck` is for `verify`. */
export async function wrapperFor(
  { scope, reach }: RecorderOwner,
  { recorder, protections }: { recorder: Recorder; protections: Protections },
  { confinement, variables, tag }: { confinement: Confinement; variables: Env; tag: Tag },
  isCheck: boolean,
): Promise<string[]> {
  const { unset, set, readable } = await reach.environment();
  scope.readable = readable;
  const { plan, launcher } = await recorder.wrap();
  // Each of Seatbelt's sandboxes stands alone, so an agent that may write could not stop its own server.
  const signals = confinement === "conversation" || scope.workplace.rules.sandbox === "read-only";
  const confines = { network: !reach.isOpen, signals };
  return [
    "/usr/bin/env",
    ...["DELEG8_GATE", ...unset].flatMap((name) => ["-u", name]),
    ...Object.entries({ ...set, ...variables, ...tagged(tag) }).map(([name, value]) => `${name}=${value}`),
    ...findable(tag),
    ...sandboxWrapper(protections, { ...(isCheck ? withoutCheckout(plan, scope.workplace) : plan), confines }),
    ...launcher,
  ];
}
