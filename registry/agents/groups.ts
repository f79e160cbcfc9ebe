/** An index in which a member can be under several keys at once. */
export class Groups<Key, Member> {
  readonly #members = new Map<Key, Set<Member>>();
  readonly #keys = new Map<Member, Key[]>();

  get(key: Key): ReadonlySet<Member> {
    return this.#members.get(key) ?? new Set();
  }

  /** The keys that have members. */
  keys(): Key[] {
    return [...this.#members.keys()];
  }

  /** Puts the member under these keys, and under no other. */
  set(member: Member, keys: Key[]): void {
    for (const key of this.#keys.get(member) ?? []) {
      const members = this.#members.get(key);
      if (!keys.includes(key) && members?.delete(member) && members.size === 0) this.#members.delete(key);
    }
    for (const key of keys) this.#members.getOrInsert(key, new Set()).add(member);
    if (keys.length > 0) this.#keys.set(member, keys);
    else this.#keys.delete(member);
  }
}
