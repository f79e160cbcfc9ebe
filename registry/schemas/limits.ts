const MB = 2 ** 20;

/** A timer that is set for longer fires at once. */
export const LONGEST_TIMER_MS: number = 2 ** 31 - 1;

/** Each is set above real use. The manual's table is made from this one. */
export const limits = {
  prompt: { most: 8 * MB, of: "characters in a prompt or message" },
  request: { most: 64 * MB, of: "characters in the arguments of a call" },
  preamble: { most: 200_000, of: "characters in a preamble" },
  settingsFile: { most: MB, of: "bytes in a config or expert file" },
  images: { most: 20, of: "images in a message" },
  imageBytes: { most: 20 * MB, of: "bytes in all the images of a message" },
  agentQueue: { most: 1000, of: "messages queued for one agent" },
  names: { most: 1000, of: "names in `after` or `agent_ids`" },
  items: { most: 10_000, of: "items in a batch" },
  item: { most: 100_000, of: "characters in an item of a batch" },
  batchSize: { most: 128 * MB, of: "characters in the briefs and settings of all of a batch's agents" },
  schema: { most: 100_000, of: "characters in a `result_schema`" },
  answer: { most: MB, of: "characters in an answer to a `result_schema`" },
  schemaTime: { most: 8000, of: "milliseconds for checking an answer" },
  tasks: { most: 200, of: "sub-tasks of one agent" },
  turnOutput: { most: 256 * MB, of: "characters of output stored for one turn" },
  keptBytes: { most: 50 * 1024 * MB, of: "bytes of content kept for `undo`" },
  jqFilter: { most: 10_000, of: "characters in a jq filter" },
  jqInput: { most: 48 * MB, of: "characters given to a jq filter" },
  jqFrames: { most: 100_000, of: "frames given to a jq filter" },
  jqTime: { most: 8000, of: "milliseconds for a jq filter" },
  jqMemory: { most: 256 * MB, of: "bytes of memory for a jq filter" },
} as const;

export function pastLimit(name: keyof typeof limits): string {
  return `past the limit of ${limits[name].most.toLocaleString("en")} ${limits[name].of}`;
}
