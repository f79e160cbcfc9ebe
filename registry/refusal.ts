/** A call that cannot be carried out. Its message reaches the user as it is, so it names the cause and the way out. */
export class Refusal extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
