import { z } from "zod";

/** `accept` has the digests of what the user was shown, so that a file which has changed since is not accepted. */
export const trustInput = z.strictObject({ accept: z.array(z.string()).default([]) });

const trackedFile = z.object({
  file: z.string(),
  state: z.enum(["new", "changed", "trusted", "refused"]),
  /** What it would run or loosen. */
  settings: z.record(z.string(), z.unknown()).optional(),
  digest: z.string().optional(),
  /** Why it is refused. */
  error: z.string().optional(),
});
export const trackedFiles = z.object({ files: z.array(trackedFile) });

export type TrustInput = z.infer<typeof trustInput>;
export type TrackedFile = z.infer<typeof trackedFile>;
