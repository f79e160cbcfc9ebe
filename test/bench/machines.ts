import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { createMessageConnection } from "vscode-jsonrpc/node";
import { startBox } from "../machines/sshd.ts";
import { eventually } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";
import { completed, mb, ms, over, race, range, residentMb, statusDuring, timed } from "./measure.ts";

const kb = (bytes) => `${Math.round(bytes / 1000)} KB`;
const SIMULATED = { machines: 100, agents: Number(process.env.AGENTS ?? 5000), turnMs: 10_000 };

export async function* remote() {
  const random = () => crypto.getRandomValues(Buffer.alloc(2000)).toHex();
  const files = Object.fromEntries(range(2000).map((index) => [`src/${index % 100}/${index}.txt`, random()]));
  await using world = await startWorld({ backends: ["omp"], files, config: { machines: { box: { ssh: "box" } } } });
  await using box = await startBox(world, { backends: ["omp"] });
  world.model.recording = false;
  const sentFor = async (agent_id) => {
    const before = box.line.sent;
    completed(await world.call("spawn", { agent_id, machine: "box", initial_prompt: "Hello" }));
    return box.line.sent - before;
  };
  // This puts the release there, which is not counted.
  await world.call("spawn", { agent_id: "empty", machine: "box" });
  const first = await sentFor("there");
  world.write({ "src/0/0.txt": random() });
  const second = await sentFor("second");
  yield ["Sent over ssh for a second agent: 2,000 files, one changed", kb(second), `the first: ${kb(first)}`, "", ""];

  await world.call("spawn", { agent_id: "here", worktree: true, initial_prompt: "Hello" });
  const send = (agent_id) => async () => completed(await world.call("send", { agent_id, message: "Go on" }));
  for (const delayMs of [0, 50]) {
    box.line.delayMs = delayMs;
    const options = { warmUp: 15, between: () => Bun.sleep(40) };
    const { ours, base } = await race({ ours: send("there"), base: send("here") }, 60, options);
    const work = `Warm \`send\` over ssh${delayMs ? `, with a round trip of ${delayMs} ms` : ""}`;
    yield [work, ms(ours), `here: ${ms(base)}`, over(ours - base), `+${delayMs + 10} ms`, ours - base <= delayMs + 10];
  }
}

/** Answers as a relay would, with no daemon, backend or files behind it. */
function simulate(socket, ended) {
  const rpc = createMessageConnection(socket, socket);
  rpc.onRequest(async (method, { key, since, spent }) => {
    if (method !== "turn") return [];
    const update = (seq, frame) => ({
      ...{ frames: [{ seq: since + seq, ...frame }], delivered: true, activity: "working", stalled: false },
      agent: { hasReplied: true, tasks: [], spent: { ...spent, input: spent.input + 100 } },
      spec: { choice: {} },
      result: { text: "Done", messages: [], violations: [], checks: [] },
    });
    await rpc.sendNotification("update", { key, ...update(1, { type: "prompt", text: "Work", images: [] }) });
    await Bun.sleep(SIMULATED.turnMs);
    ended();
    return {
      ...update(2, { type: "text", text: "Done" }),
      ending: { outcome: "completed" },
      files: [{ path: "work.txt", mode: "100644", size: key.length, base64: btoa(key), author: "known" }],
      fetched: { turn: 1, digest: "" },
    };
  });
  rpc.listen();
}

export async function* simulation() {
  const { agents } = SIMULATED;
  let done = 0;
  const sockets = [];
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.push(socket.on("error", () => {}));
    const greet = (script) => {
      if (!script.includes("main.ts")) return;
      socket.off("data", greet).write("deleg8: ready\n");
      simulate(socket, () => done++);
    };
    socket.on("data", greet);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const names = range(SIMULATED.machines).map((index) => `m${index}`);
  const machines = Object.fromEntries(names.map((name) => [name, { ssh: name }]));
  await using world = await startWorld({ backends: [], config: { default_backend: "codex", machines } });
  const ssh = `#!/bin/bash\nexec 3<>/dev/tcp/127.0.0.1/${server.address().port}\ncat <&3 &\nexec cat >&3\n`;
  writeFileSync(join(world.root, "bin", "ssh"), ssh, { mode: 0o755 });
  await world.call("spawn", { agent_id: "probe", machine: "m0" });
  const daemon = await world.daemonPid();

  let [peak, took] = [0, 0];
  const each = range(agents / names.length).map(String);
  const work = async () => {
    for (const machine of names)
      await world.call("spawn", {
        agent_id: machine,
        machine,
        each,
        initial_prompt: "Work on {item}",
        background: true,
      });
    await eventually(() => done === agents, 3_600_000);
    await world.call("wait");
  };
  using _ = setInterval(() => {
    peak = Math.max(peak, residentMb(daemon));
  }, 200);
  const row = await statusDuring(world, "probe", async () => {
    took = await timed(work);
  });
  const title = `Simulation: ${agents.toLocaleString("en")} agents on ${names.length} machines, the daemon's peak memory`;
  yield [title, mb(peak), "", `all done in ${Math.round(took / 1000)} s`, "500 MB", peak < 500];
  yield row;
  for (const socket of sockets) socket.destroy();
  server.close();
}
