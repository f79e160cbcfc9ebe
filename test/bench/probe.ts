import { Client } from "../../server/client/client.ts";

// Times `status` again and again until stdin closes. It has a process of its own, since the scripted model would delay it.
const client = new Client({ whole: false });
const status = () => client.call("status", { agent_id: process.argv[2] });
const taken = [];
let done = false;
void Bun.stdin.text().then(() => {
  done = true;
});
await status();
console.error("ready");
while (!done) {
  const start = performance.now();
  await status();
  taken.push(performance.now() - start);
  await Bun.sleep(10);
}
await Bun.write(Bun.stdout, JSON.stringify(taken.sort((a, b) => a - b)));
process.exit();
