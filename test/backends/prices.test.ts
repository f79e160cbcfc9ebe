import { expect, test } from "bun:test";
import { estimatingCost } from "../../registry/backends/prices.ts";

const USED = { type: "usage", input_tokens: 100_000, cached_tokens: 100_000, output_tokens: 100_000 };

/** What the core hears of a backend's event. */
async function heard(model, event = USED) {
  let emit;
  let result;
  const open = async (_, opening) => {
    emit = opening.emit;
    return { model };
  };
  await estimatingCost({ open }).open({}, { emit: (event) => (result = event) });
  emit(event);
  return result;
}

test("input, cache reads and output each have their own list price", async () => {
  // $1.25, $0.125 and $10 for a million.
  for (const model of ["gpt-5", "openai/gpt-5"]) {
    expect(await heard(model)).toMatchObject({ usd: expect.closeTo(1.1375, 6), estimated: true });
  }
});

test("a cost that the backend reports stands", async () => {
  expect(await heard("gpt-5", { ...USED, usd: 7 })).toEqual({ ...USED, usd: 7 });
});

test.each(["made-up-model", "my-own-server/gpt-5", "ollama/gpt-oss-20b", undefined])(
  "%p has no price",
  async (model) => {
    expect(await heard(model)).toEqual(USED);
  },
);
