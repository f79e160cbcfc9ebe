/** A call that cannot be carried out. Its message reaches the user as it is, so it names the cause and the way out. */
export class Refusal extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A refusal with more said, by a caller that knows more. Any other error stays as it is. */
export function rephrased(error: unknown, say: (why: string) => string): unknown {
  return error instanceof Refusal ? new Refusal(say(error.message)) : error;
}
