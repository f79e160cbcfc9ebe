import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createConnection, createServer } from "node:net";
import { userInfo } from "node:os";
import { dirname, join } from "node:path";
import { eventually, packageRoot, pinnedPrograms, runningWith, scratch, writeFiles } from "../support/scratch.ts";
import { prepareBackends } from "./backends.ts";

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

/** The network between the two machines. It can be cut and slowed, and it counts what it carries. */
export async function startLine(port) {
  const sockets = new Set();
  const server = createServer({ noDelay: true }, (near) => {
    if (line.down) return near.destroy();
    const far = createConnection({ port, host: "127.0.0.1", noDelay: true });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      const later = (act) => (line.delayMs ? setTimeout(act, line.delayMs / 2) : act());
      from.on("data", (piece) => {
        if (from === near) line.sent += piece.length;
        later(() => to.write(piece));
      });
      from.on("error", () => {}).on("close", () => sockets.delete(from) && later(() => to.destroy()));
    }
  });
  const line = {
    port: await listen(server),
    down: false,
    /** For a round trip. */
    delayMs: 0,
    /** Bytes towards the other machine. */
    sent: 0,
    cut({ down = false } = {}) {
      line.down = down;
      for (const socket of sockets) socket.destroy();
    },
    stop() {
      line.cut();
      server.close();
    },
  };
  return line;
}

/**
 * Another machine, `box`, for a world: the real sshd, in namespaces where neither deleg8's files nor the world's can be
 * seen. Its user has the backends, pointed at the world's model.
 */
export async function startBox(world, { backends = ["codex"] } = {}) {
  const place = scratch({ git: false });
  const { root, env } = place;
  const own = { HOME: env.HOME, PATH: [pinnedPrograms, dirname(process.execPath), "/usr/bin:/bin"].join(":") };
  if (Bun.which("node")) own.PATH += `:${dirname(Bun.which("node"))}`;
  Object.assign(own, await prepareBackends(backends, env.HOME, world.model.url));
  for (const key of [join(root, "host"), join(world.root, "key")])
    execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", key]);

  const spare = createServer();
  const port = await listen(spare);
  await once(spare.close(), "close");
  const isRoot = process.getuid() === 0;
  const settings = [
    `ListenAddress 127.0.0.1:${port}`,
    `HostKey ${root}/host`,
    `AuthorizedKeysFile ${root}/authorized`,
    "StrictModes no\nPidFile none\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no",
    // Without it, sshd refuses an account that has no password.
    `UsePAM ${isRoot ? "yes" : "no"}`,
    `SetEnv ${Object.entries(own)
      .map(([name, value]) => `"${name}=${value}"`)
      .join(" ")}`,
  ];
  writeFiles(root, { sshd_config: `${settings.join("\n")}\n`, authorized: readFileSync(join(world.root, "key.pub")) });
  if (isRoot) mkdirSync("/run/sshd", { recursive: true });
  const kept = [dirname(pinnedPrograms), process.execPath].filter((path) => path.startsWith(`${packageRoot}/`));
  const sshd = Bun.spawn(
    [
      ...["bwrap", "--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "--die-with-parent", "--chdir", "/"],
      ...[packageRoot, world.root].flatMap((folder) => ["--tmpfs", folder]),
      ...kept.flatMap((path) => ["--ro-bind", path, path]),
      ...[
        Bun.which("sshd", { PATH: `${process.env.PATH}:/usr/sbin` }),
        "-D",
        "-E",
        join(root, "log"),
        "-f",
        join(root, "sshd_config"),
      ],
    ],
    { env: {}, stdio: ["ignore", "ignore", "inherit"] },
  );
  await eventually(async () =>
    (
      await Bun.file(join(root, "log"))
        .text()
        .catch(() => "")
    ).includes("listening"),
  );

  const line = await startLine(port);
  const client = [
    "Host stranger\nHostKeyAlias stranger",
    `Host *\nHostName 127.0.0.1\nPort ${line.port}\nUser ${userInfo().username}\nHostKeyAlias box`,
    `IdentityFile ${world.root}/key\nIdentitiesOnly yes\nUserKnownHostsFile ${world.root}/known_hosts`,
  ];
  writeFiles(world.root, {
    ssh_config: `${client.join("\n")}\n`,
    known_hosts: `box ${readFileSync(join(root, "host.pub"))}`,
  });
  // ssh finds its config by the password file, and not by HOME.
  const wrapper = `#!/bin/sh\nexec ${Bun.which("ssh")} -F ${world.root}/ssh_config "$@"\n`;
  writeFileSync(join(world.root, "bin", "ssh"), wrapper, { mode: 0o755 });

  return {
    line,
    home: env.HOME,
    /** All that deleg8 keeps there. */
    hosted: join(env.HOME, ".local/state/deleg8-hosted"),
    async [Symbol.asyncDispose]() {
      line.stop();
      // Its pid namespace ends with it, and so does all that ran there.
      sshd.kill("SIGKILL");
      await sshd.exited;
      await eventually(() => runningWith(root).length === 0);
      place[Symbol.dispose]();
    },
  };
}
