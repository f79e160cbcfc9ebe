import { Unanswered } from "./clients.ts";
import { fileOf, KINDS } from "./model.ts";

const NAMES = ["ash", "beech", "cedar", "elm", "fir", "oak"];
/** Only this one is spawned with no prompt. Nothing comes after it, since that could wait for ever. */
const BARE = "ash";
// biome-ignore format: a table
const TOOLS = { spawn: 7, send: 16, wait: 2, output: 3, status: 2, list: 1, stop: 2, prune: 1, merge: 2, undo: 1, models: 1 };
const HUNG_MS = 120_000;
/** A call that does not wait, or was cut, may still end a turn this much later. */
const AFTERMATH_MS = 30_000;
const UNFORESEEN = /has the details|is not known|expected|unknown option|could not start\.|did not answer/i;

function draw(dice, story, backends) {
  const [name, agent_id] = [dice.weighted(TOOLS), dice.pick(NAMES)];
  const maybe = (odds, value) => (dice.chance(odds) ? value : undefined);
  const mode = name === "send" ? dice.weighted({ queue: 9, steer: 2, interrupt: 1 }) : undefined;
  const speaks = name === "send" || (name === "spawn" && agent_id !== BARE);
  const message = speaks && story.newMessage({ agent: agent_id, kind: dice.weighted(KINDS), steer: mode === "steer" });
  const other = () => dice.pick(NAMES.filter((each) => each !== BARE && each !== agent_id));
  const inputs = {
    spawn: () => ({
      agent_id,
      initial_prompt: message?.text,
      backend: dice.pick(backends),
      background: maybe(0.5, true),
      worktree: maybe(0.3, true),
      verify: maybe(0.2, "sleep 0.1"),
      after: maybe(0.1, [other()]),
      idle_ttl: maybe(0.1, dice.below(2000) + 1),
    }),
    send: () => ({ agent_id, message: message.text, mode, background: maybe(0.6, true) }),
    wait: () => ({ until: dice.pick(["any", "all"]), timeout_ms: 1500 }),
    output: () => ({ agent_id, format: dice.pick(["digest", "summary", "raw", "diff"]), jq: maybe(0.3, "length") }),
    list: () => ({}),
    stop: () => ({ ...(dice.chance(0.1) ? { all: true } : { agent_id }), remove: maybe(0.5, false) }),
    prune: () => ({ states: [dice.pick(["dead", "idle"])] }),
    models: () => ({ backend: backends[0] }),
  };
  return { name, message, input: inputs[name]?.() ?? { agent_id }, cancelAfter: maybe(0.06, dice.below(1200)) };
}

/** Makes one call at random, and checks what can be checked of its answer. */
export async function act(who, client, dice, story, backends) {
  const { name, message, input, cancelAfter } = draw(dice, story, backends);
  const cancel = new AbortController();
  const ender = { agent: input.agent_id, from: Date.now(), to: Infinity, evenQueued: name === "stop" };
  if (name === "stop" || input.mode === "interrupt") story.enders.push(ender);
  const timers = [setTimeout(() => story.require(false, `${who} hangs in ${name} ${input.agent_id}`), HUNG_MS)];
  const cancelNow = () => {
    story.fault("call cancelled", `${who} ${name}`);
    if (message) message.cancelled = true;
    // A steered message shares the fate of the turn that took it.
    if (message) story.enders.push(ender);
    cancel.abort();
  };
  if (cancelAfter !== undefined) timers.push(setTimeout(cancelNow, cancelAfter));

  story.calls[name] = (story.calls[name] ?? 0) + 1;
  story.note(`${who} calls ${name} ${JSON.stringify(input)}${message ? ` (${message.kind})` : ""}`);
  const { result, error } = await client.call(name, input, cancel.signal).then(
    (result) => ({ result }),
    (error) => ({ error }),
  );
  timers.forEach(clearTimeout);
  story.note(`${who} gets ${error ?? JSON.stringify(result).slice(0, 400)}`);
  const unsure = error instanceof Unanswered || /The daemon (ended|was stopped)/.test(error?.message);
  ender.to = Date.now() + (name === "stop" && !unsure ? 0 : AFTERMATH_MS);

  story.require(!UNFORESEEN.test(error?.message ?? ""), `${name} failed: ${error?.message}`);
  if (message) Object.assign(message, { acknowledged: !!result, refused: error && !unsure && error.message });
  if (result && ["spawn", "send", "status", "wait"].includes(name))
    for (const agent of result.agents ?? [result]) story.requireTrue(agent);
  if (name !== "undo") return;
  for (const each of story.messages.filter(({ agent }) => agent === input.agent_id))
    each.mayBeUndone ||= unsure || result?.files.some((file) => file.toLowerCase() === fileOf(each));
}
