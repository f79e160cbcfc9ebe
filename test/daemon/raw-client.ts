import { once } from "node:events";
import { createConnection } from "node:net";
import { CancellationToken } from "vscode-jsonrpc/node";
import { overSocket } from "../../server/client/connect.ts";
import { controlSocket } from "../../server/home.ts";
import * as protocol from "../../server/protocol.ts";
import { release } from "../../server/release.ts";

/** A client that chooses its calls' ids, as one does that tries a call again. */
export async function rawClient({ home, project, env, call }) {
  await call("list");
  const socket = createConnection(controlSocket(home));
  await once(socket, "connect");
  const connection = overSocket(socket);
  connection.listen();
  const window = { pid: process.pid, host: process.ppid };
  await connection.sendNotification(protocol.hello, { window, folder: project, env, whole: true, release });
  return {
    socket,
    call: (id, operation, input, token = CancellationToken.None) =>
      connection.sendRequest(protocol.call, { id, operation, input }, token),
    leave: (id) => connection.sendNotification(protocol.leave, { id }),
    [Symbol.dispose]: () => socket.destroy(),
  };
}
