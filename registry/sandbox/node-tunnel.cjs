// Node loads this before each of an agent's programs. It takes their connections to other machines through the proxy,
// below all that they can see: `fetch` needs no setting, and a mock such as nock meets the request as it was written.

const net = require("node:net");

const PROXY = { host: "127.0.0.1", port: Number(process.env.DELEG8_PROXY_PORT) };
/** axios and its like read this as every host, and so leave the proxy to this file. Other programs match nothing with it. */
const EVERY_HOST = ",*:0";
const connect = net.Socket.prototype.connect;

function isThisMachine(host) {
  if (/^((.*\.)?localhost|(::ffff:)?127(\.\d+){3}|0\.0\.0\.0|::1?)$/i.test(host)) return true;
  const fs = require("node:fs");
  const hosts = fs.existsSync("/etc/hosts") ? fs.readFileSync("/etc/hosts", "utf8") : "";
  return (hosts.match(/^(127\.|::1\s)[^#\n]*/gm) || []).some((line) => line.split(/\s+/).includes(host));
}

/** TLS takes over a socket before it connects, so the socket itself cannot talk to the proxy. A relay on loopback does. */
function connectThroughProxy(socket, host, port) {
  const tunnel = new net.Socket({ allowHalfOpen: true });
  const relay = net.createServer({ allowHalfOpen: true }, (near) => {
    relay.close();
    near.on("error", () => tunnel.destroy());
    near.unref().pipe(tunnel.unref()).pipe(near);
  });
  socket.once("close", () => relay.close(() => tunnel.unref().end()));
  for (const part of [tunnel, relay]) part.on("error", (error) => socket.destroy(error));
  const address = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
  connect.call(tunnel, PROXY).write(`CONNECT ${address} HTTP/1.1\r\nHost: ${address}\r\n\r\n`);
  tunnel.once("data", (answer) => {
    const body = answer.subarray(answer.indexOf("\r\n\r\n") + 4);
    if (!/^HTTP\S+ 200/.test(answer)) {
      const error = new Error(`connect ECONNREFUSED ${address}. ${body}`.trim());
      return tunnel.destroy(Object.assign(error, { code: "ECONNREFUSED" }));
    }
    tunnel.pause().unshift(body);
    relay.listen({ host: PROXY.host, port: 0, exclusive: true }, () => {
      if (socket.destroyed) return relay.close();
      socket.connecting = false;
      connect.call(socket, { host: PROXY.host, port: relay.address().port });
    });
  });
}

if (PROXY.port && !process.versions.bun && !process.versions.deno) {
  for (const name of ["no_proxy", "NO_PROXY"])
    if (process.env[name] && !process.env[name].includes(EVERY_HOST)) process.env[name] += EVERY_HOST;

  net.Socket.prototype.connect = function (...given) {
    // `net.connect` hands its arguments on as one array.
    const args = Array.isArray(given[0]) ? given[0] : given;
    const { host, port, path, lookup } = typeof args[0] === "object" ? args[0] : { port: args[0], host: args[1] };
    // A program that looks up names by itself may well lead this one to loopback.
    if (path || lookup || typeof host !== "string" || !/^[\w.:-]+$/.test(host) || isThisMachine(host))
      return connect.apply(this, given);
    const onConnect = args.find((argument) => typeof argument === "function");
    if (onConnect) this.once("connect", onConnect);
    this.connecting = true;
    connectThroughProxy(this, host, Number(port));
    return this;
  };
}
