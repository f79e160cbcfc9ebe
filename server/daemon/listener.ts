import { once } from "node:events";
import { chmodSync, existsSync, type FSWatcher, readdirSync, rmSync, statSync, watch } from "node:fs";
import { createServer, type Server, type Socket } from "node:net";
import { join } from "node:path";
import { log } from "../../registry/log.ts";
import { messageOf } from "../../registry/refusal.ts";
import type { Home } from "../../registry/schemas/home.ts";
import { Alarm } from "../../registry/waiting.ts";
import { controlSocket, makeHome } from "../home.ts";

/** Lets whoever is deleting the whole home finish. */
const MEND_MS = 250;

/** Only the holder of the home's lock may call this. */
export function removeStaleSockets(home: Home): void {
  const control = controlSocket(home);
  for (const entry of readdirSync(home.sockets, { withFileTypes: true })) {
    const path = join(home.sockets, entry.name);
    if (entry.isSocket() || path === control) rmSync(path);
  }
}

/** The control socket. It is made again if it is deleted, as cleaners of /tmp do. */
export class Listener {
  #server?: Server;
  #watcher?: FSWatcher;
  readonly #lockInode: number;
  readonly #mending = new Alarm(() => this.#mend().catch((error) => log(`the control socket: ${messageOf(error)}`)));

  constructor(
    private readonly home: Home,
    private readonly lockFile: string,
    private readonly accept: (socket: Socket) => void,
  ) {
    this.#lockInode = statSync(lockFile).ino;
  }

  async open(): Promise<void> {
    const path = controlSocket(this.home);
    this.#server = createServer(this.accept).listen(path);
    await once(this.#server, "listening");
    chmodSync(path, 0o600);
    try {
      this.#watcher = watch(this.home.sockets, () => existsSync(path) || this.#mending.set(Date.now() + MEND_MS));
    } catch (error) {
      // Editors can use up all of a user's watches.
      log(`the control socket is not watched: ${messageOf(error)}`);
    }
  }

  /** The connections that are open stay so. */
  close(): void {
    this.#mending.set(undefined);
    this.#watcher?.close();
    this.#server?.close();
  }

  async #mend(): Promise<void> {
    // With the lock file gone too, the home is free for another daemon.
    if (statSync(this.lockFile, { throwIfNoEntry: false })?.ino !== this.#lockInode) return;
    this.close();
    makeHome(this.home);
    await this.open();
    log("the control socket was deleted, and has been made again");
  }
}
