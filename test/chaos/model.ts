import { dirname } from "node:path";
import { respell } from "../support/folding-disk.ts";
import { shell, tool } from "../support/model/server.ts";
import { numbersIn } from "./story.ts";

export const LOCKED = "sleep 0.21";
// biome-ignore format: a table
export const KINDS = { plain: 8, locks: 3, patches: 3, respells: 2, detaches: 2, destroys: 1, tells: 1, stall: 1, fail: 2, limit: 1, flood: 2 };
export const DEPENDENCY = "node_modules/left-pad/index.js";
/** Every third is source in a folder that git ignores. */
export const fileOf = ({ number }) => (number % 3 === 2 ? `work/build/${number}.txt` : `work/${number}.txt`);

/** The model's answer to any request. A message first has a line added to its own file; its kind says what follows. */
export function chaoticModel(story, detached) {
  const faulty = (kind, reply) => (message) => {
    story.fault(`model: ${kind}`, message.text);
    return reply;
  };
  const seconds = {
    locks: () => shell(LOCKED),
    // In a worktree it writes to a dependency in place, and then shows whose lines that file holds.
    patches: ({ agent }) => shell(`test -d .git || { echo patched-by-${agent} >> ${DEPENDENCY}; cat ${DEPENDENCY}; }`),
    respells: (message) => shell(respell(fileOf(message), fileOf(message).replace(".txt", ".TXT"))),
    detaches: () => shell(`setsid nohup ${detached} > /dev/null 2>&1 &`),
    destroys: () => shell("git stash -u && git checkout -- . && git clean -fdq"),
    tells: () => tool("msg", { text: "half way" }),
    stall: faulty("stall", new Promise(() => {})),
    fail: faulty("failure", { status: 401, error: "That key was revoked" }),
    limit: faulty("usage limit", { status: 429, error: "Usage limit reached for this quota" }),
    flood: faulty("flood", { text: "flood ".repeat(10_000), pieces: 2000, ...shell("seq 50000") }),
  };

  return ({ text, results }) => {
    const numbers = numbersIn(text);
    for (const number of numbers) story.messages[number].seen = true;
    const message = story.messages[numbers.at(-1)];
    if (!message) return "nothing to do";
    const { number, kind } = message;
    // The first reply is always this call, so a request without it is one that starts the message.
    // After a crash it looks first, as it is told to. At any other second start the file gets a second line.
    const file = fileOf(message);
    const look = /A crash cut you off/.test(text) ? `test -s ${file} || ` : "";
    const command = `mkdir -p ${dirname(file)}; ${look}echo ${number} >> ${file} && echo wrote-$((${number}))-ok`;
    if (!text.slice(text.lastIndexOf(message.text)).includes(file)) {
      message.starts++;
      story.note(`the model starts ${message.text}`);
      return shell(command);
    }
    message.wrote ||= results.some((result) => result.includes(`wrote-${number}-ok`));
    for (const [, patcher] of results.join().matchAll(/patched-by-(\w+)/g))
      story.require(patcher === message.agent, `shared dependency: ${message.agent} sees the patch of ${patcher}`);
    if (seconds[kind] && (!message.played || kind === "fail")) {
      message.played = true;
      return seconds[kind](message);
    }
    message.finished = true;
    return `done ${number}`;
  };
}
