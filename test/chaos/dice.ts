/** One actor's choices. Each has its own, so that what it does depends on the seed and not on the others' pace. */
export function dice(seed, actor) {
  let throws = 0;
  const next = () => Bun.hash.xxHash32(`${seed} ${actor} ${throws++}`) / 2 ** 32;
  const pick = (items) => items[Math.floor(next() * items.length)];
  return {
    pick,
    below: (limit) => Math.floor(next() * limit),
    chance: (odds) => next() < odds,
    weighted: (weights) => pick(Object.entries(weights).flatMap(([name, weight]) => Array(weight).fill(name))),
  };
}
