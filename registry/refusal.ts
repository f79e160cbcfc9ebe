import { CODES, type Code, type Problem, type WayOut, worded } from "./schemas/problems.ts";

/** A call that cannot be carried out. Its message reaches the user as it is, so it names the cause and the way out. */
export class Refusal extends Error implements Problem {
  readonly ways_out: WayOut[];

  /** With no `ways`, it has the way out of its code. */
  constructor(
    readonly code: Code,
    override readonly cause: string,
    readonly subject?: Problem["subject"],
    ...ways: (WayOut | WayOut["action"])[]
  ) {
    const given = ways.length > 0 ? ways : [CODES[code][1]];
    const ways_out = given.map((way) => (typeof way === "string" ? { action: way } : way));
    super(worded({ cause, ways_out }));
    this.ways_out = ways_out;
  }

  static from({ code, cause, subject, ways_out }: Problem): Refusal {
    return new Refusal(code, cause, subject, ...ways_out);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Any error as plain data, to store or send. */
export function problemOf(error: unknown): Problem {
  const { code, cause, subject, ways_out } =
    error instanceof Refusal ? error : new Refusal("internal", messageOf(error));
  return { code, cause, subject, ways_out };
}

/** A refusal with more said, by a caller that knows more. Any other error stays as it is. */
export function rephrased(error: unknown, say: (why: string) => string, subject?: string): unknown {
  if (!(error instanceof Refusal)) return error;
  return new Refusal(error.code, say(error.cause), subject ?? error.subject, ...error.ways_out);
}
