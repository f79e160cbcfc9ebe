import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { servePage } from "../page/server.ts";
import { print, remark } from "./terminal.ts";
import { viewer } from "./viewer.ts";

/**
 * Every process can read a command line, so the browser is given a file that leads to the link. The file lies in the
 * state folder, which agents cannot read.
 */
function openInBrowser(url: string, folder: string): void {
  const opener = Bun.which(process.platform === "darwin" ? "open" : "xdg-open");
  if (!opener) return;
  const file = join(folder, `page-${process.pid}.html`);
  writeFileSync(file, `<!doctype html><meta http-equiv="refresh" content="0;url=${url}">`, { mode: 0o600 });
  process.on("exit", () => rmSync(file, { force: true }));
  Bun.spawn([opener, file], { stdio: ["ignore", "ignore", "ignore"], detached: true }).unref();
}

export async function ui({ port = 0, open, json }: { port?: number; open: boolean; json?: boolean }): Promise<void> {
  const clients = await viewer();
  const url = await servePage(clients, port);
  const ended = new Promise((done) => {
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, done);
  });
  if (open) openInBrowser(url, clients.starting.home.state);
  await print(json ? JSON.stringify({ url }) : url);
  await remark("Whoever has this link can command your agents. Ctrl-C ends the page; the agents go on.");
  await ended;
}
