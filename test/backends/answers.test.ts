import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { splitReply } from "../../registry/turns/answers.ts";

const FENCE = "```";

test.each([
  ['Here it is: {"a": [1]}', '{"a": [1]}', "Here it is:"],
  ['The 5" disk is [done].\r\n\r\n[\r\n  {"a": "}"}\r\n]\r\n', '[\r\n  {"a": "}"}\r\n]', 'The 5" disk is [done].'],
  ['The answer is {"a": 1}.', '{"a": 1}', "The answer is"],
  ["I counted them.\n42", "42", "I counted them."],
  [`I ran\n${FENCE}sh\nls\n${FENCE}\n{"a": 1}`, '{"a": 1}', `I ran\n${FENCE}sh\nls\n${FENCE}`],
  [`${FENCE}json\n[2]\n${FENCE}\nSee note [1]`, "[2]", "See note [1]"],
])("the answer in %j is found", (reply, json, prose) => {
  expect(splitReply(reply)).toEqual({ json, prose });
});

test.each(["I could not read items[0]", '{"name": "a", "child": {"name": "b"}', "[\n1,\n2", "It failed with 42"])(
  "no part of %j passes for an answer",
  (reply) => {
    expect(splitReply(reply).json).toBe(reply);
  },
);

test("any object or array after a sentence is read whole", () => {
  const tricky = fc.string({ unit: fc.constantFrom(...'"\\{}[] a') });
  const value = fc.oneof(fc.array(fc.jsonValue()), fc.dictionary(tricky, tricky));
  const property = fc.property(value, fc.constantFrom(0, 2), (data, indent) => {
    const json = JSON.stringify(data, null, indent);
    expect(splitReply(`It's the 3" one: ${json}`).json).toBe(json);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
