/** Keeps slow answers by their keys, for `keptMs`. One that fails is forgotten, so that the next caller tries again. */
export class Memo<Answer> {
  readonly #known = new Map<string, { answer: Promise<Answer>; expires: number }>();

  constructor(private readonly keptMs = Infinity) {}

  get(key: string, ask: () => Promise<Answer>): Promise<Answer> {
    for (const [each, { expires }] of this.#known) if (expires < Date.now()) this.#known.delete(each);
    return this.#known.getOrInsertComputed(key, () => {
      const answer = ask();
      answer.catch(() => this.#known.delete(key));
      return { answer, expires: Date.now() + this.keptMs };
    }).answer;
  }
}
