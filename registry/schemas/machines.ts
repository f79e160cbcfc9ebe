import { z } from "zod";
import { agentId, word } from "./options.ts";

/** As `machine`, it lets deleg8 choose. */
export const ANY = "any";

// A word that starts with a dash would be read as an option of ssh or kubectl.
const argument = word.regex(/^[^-\s]\S*$/, "must be one word that does not start with a dash");

const kubernetes = z.strictObject({
  context: word.optional(),
  namespace: argument.optional(),
  pod: word,
  max_pods: z.int().min(1).max(1000).optional(),
});

const machine = z
  .strictObject({
    ssh: argument,
    kubernetes,
    max_running: z.int().min(1),
    send_env: z.array(word),
    send_files: z.array(word),
  })
  .partial()
  .refine(({ ssh, kubernetes }) => !ssh !== !kubernetes, "needs either ssh or kubernetes");

export const machines = z
  .record(agentId, machine)
  .refine((all) => !Object.hasOwn(all, ANY), `cannot have one named ${ANY}`)
  .describe("Other machines that agents can run on, by name. See [Other machines](machines.md)");

export type Machine = z.infer<typeof machine>;
export type Kubernetes = z.infer<typeof kubernetes>;

/** Both ends of this operation are one release, so only what comes back is checked field by field. */
export const hostedInput = z.looseObject({
  action: z.enum(["start", "follow", "late", "steer", "stop", "budget", "remove", "doctor"]),
});
export const hostedResult = z.looseObject({});

/** Whether an agent runs on another machine. One that may run on `any` does not until it is placed. */
export function isRemote({ machine }: { machine?: string }): boolean {
  return machine !== undefined && machine !== ANY;
}
