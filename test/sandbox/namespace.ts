import { expect, test } from "bun:test";

/** Hosts that exist only in the namespace. The addresses are those set aside for documentation. */
export const HOSTS = {
  "registry.test": "192.0.2.1",
  "files.test": "192.0.2.2",
  "stranger.test": "192.0.2.3",
  "proxy.test": "192.0.2.4",
};

export const isInside = process.env.DELEG8_TEST_NAMESPACE === "1";

/** The argv that runs a program in a new network namespace, which has no way out, with `HOSTS` in it. */
export function inNamespace(argv) {
  const setUp = [
    "ip link set lo up",
    ...Object.values(HOSTS).map((address) => `ip address add ${address}/32 dev lo`),
    "hosts=$(mktemp)",
    `printf '%s\\n' "127.0.0.1 localhost $(hostname)" ${Object.entries(HOSTS)
      .map(([name, address]) => `'${address} ${name}'`)
      .join(" ")} >$hosts`,
    "mount --bind $hosts /etc/hosts",
    'status=0; DELEG8_TEST_NAMESPACE=1 "$@" || status=$?',
    "rm $hosts; exit $status",
  ];
  const asRoot = process.getuid() === 0 ? [] : ["--map-root-user"];
  return [
    "unshare",
    ...asRoot,
    "--net",
    "--mount",
    "sh",
    "-ec",
    `PATH=$PATH:/usr/sbin:/sbin\n${setUp.join("\n")}`,
    "sh",
    ...argv,
  ];
}

/** Declares a file's tests inside the namespace. Outside, the file has one test, which runs it in there. */
export function namespaced(file, title, declare) {
  if (isInside) return declare();
  test(title, async () => {
    const child = Bun.spawn(inNamespace([process.execPath, "test", "--timeout", "120000", file]), { stderr: "pipe" });
    const [report, code] = await Promise.all([child.stderr.text(), child.exited]);
    expect(code, report).toBe(0);
    expect(report).toMatch(/^ *[1-9]\d* pass$/m);
  }, 600_000);
}

/** A server on one of `HOSTS` that notes the paths which it is asked for. */
export function serve(host, answer = () => new Response("reached"), tls = undefined) {
  const heard = [];
  const fetch = (request) => {
    heard.push(new URL(request.url).pathname);
    return answer(request, decodeURIComponent(heard.at(-1)));
  };
  const server = Bun.serve({ hostname: HOSTS[host] ?? host, port: 0, tls, fetch });
  const url = `${tls ? "https" : "http"}://${host}:${server.port}`;
  return { heard, url, port: server.port, [Symbol.dispose]: () => server.stop(true) };
}
