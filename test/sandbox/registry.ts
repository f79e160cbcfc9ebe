import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { writeFiles } from "../support/scratch.ts";
import { serve } from "./namespace.ts";

export const PASSWORD = "made-up-registry-login";
const GO_MODULE = "example.test/heron";
const digest = (kind, bytes, encoding) => new Bun.CryptoHasher(kind).update(bytes).digest(encoding);

function pack(root, format, files) {
  const folder = mkdtempSync(join(root, "package"));
  writeFiles(folder, files);
  const zip = "import sys, zipfile\nwith zipfile.ZipFile('out', 'w') as z: [z.write(name) for name in sys.argv[1:]]";
  const [program, ...args] = format === "zip" ? ["python3", "-c", zip] : ["tar", "czf", "out"];
  execFileSync(program, [...args, ...Object.keys(files)], { cwd: folder });
  return readFileSync(join(folder, "out"));
}

/**
 * A private registry for npm, Python, Cargo and Go, over TLS. It wants a login, and its files lie on a second host.
 * Each has the package `heron`. `npm` gives more packages for that one, as names with their files.
 */
export function startRegistry(root, npm = {}) {
  const openssl = (line) => execFileSync("openssl", line.split(" "), { cwd: root, stdio: "pipe" });
  const newKey = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2";
  openssl(`${newKey} -keyout ca.key -out ca.pem -subj /CN=authority -addext keyUsage=keyCertSign`);
  const names = "-addext subjectAltName=DNS:registry.test,DNS:files.test -addext basicConstraints=CA:FALSE";
  openssl(`${newKey} -keyout key.pem -out cert.pem -subj /CN=registry.test -CA ca.pem -CAkey ca.key ${names}`);
  const tls = { key: Bun.file(join(root, "key.pem")), cert: Bun.file(join(root, "cert.pem")) };

  const goMod = `module ${GO_MODULE}\n`;
  const archives = {
    "/heron-1.0.0-py3-none-any.whl": pack(root, "zip", {
      "heron.py": "",
      "heron-1.0.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: heron\nVersion: 1.0.0\n",
      "heron-1.0.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
      "heron-1.0.0.dist-info/RECORD": "",
    }),
    "/heron/1.0.0/download": pack(root, "tar", {
      "heron-1.0.0/Cargo.toml": '[package]\nname = "heron"\nversion = "1.0.0"\n',
      "heron-1.0.0/src/lib.rs": "",
    }),
    "/go.zip": pack(root, "zip", { [`${GO_MODULE}@v1.0.0/go.mod`]: goMod }),
  };
  const files = serve(
    "files.test",
    (_, path) => new Response(archives[path], { status: archives[path] ? 200 : 404 }),
    tls,
  );

  const crate = { name: "heron", vers: "1.0.0", deps: [], features: {} };
  const pages = {
    "/python/heron/": `<!DOCTYPE html><a href="${files.url}/heron-1.0.0-py3-none-any.whl">heron-1.0.0-py3-none-any.whl</a>`,
    "/cargo/config.json": { dl: files.url, "auth-required": true },
    "/cargo/he/ro/heron": { ...crate, cksum: digest("sha256", archives["/heron/1.0.0/download"], "hex") },
    [`/go/${GO_MODULE}/@v/v1.0.0.info`]: { Version: "v1.0.0" },
    [`/go/${GO_MODULE}/@v/v1.0.0.mod`]: goMod,
  };
  for (const [name, content] of Object.entries({ heron: {}, ...npm })) {
    const manifest = { name, version: "1.0.0" };
    const bytes = pack(root, "tar", { "package/package.json": JSON.stringify(manifest), ...content });
    archives[`/${name}.tgz`] = bytes;
    const dist = { tarball: `${files.url}/${name}.tgz`, integrity: `sha512-${digest("sha512", bytes, "base64")}` };
    const time = { "1.0.0": "2020-01-01T00:00:00.000Z" };
    pages[`/npm/${name}`] = {
      name,
      time,
      "dist-tags": { latest: "1.0.0" },
      versions: { "1.0.0": { ...manifest, dist } },
    };
  }
  const logins = [PASSWORD, `Bearer ${PASSWORD}`, `Basic ${btoa(`me:${PASSWORD}`)}`];
  function answer(request, path) {
    if (!logins.includes(request.headers.get("authorization"))) return new Response("", { status: 401 });
    if (path === `/go/${GO_MODULE}/@v/v1.0.0.zip`) return Response.redirect(`${files.url}/go.zip`);
    const page = pages[path];
    if (typeof page === "object") return Response.json(page);
    return new Response(page, { status: page ? 200 : 404, headers: { "content-type": "text/html" } });
  }
  const index = serve("registry.test", answer, tls);
  const trusting = ["NODE_EXTRA_CA_CERTS", "npm_config_cafile", "SSL_CERT_FILE", "PIP_CERT", "CARGO_HTTP_CAINFO"];
  return {
    url: index.url,
    files,
    env: Object.fromEntries(trusting.map((name) => [name, join(root, "ca.pem")])),
    npmrc: (token) =>
      `fetch-retries=0\nregistry=${index.url}/npm/\n${index.url.slice("https:".length)}/npm/:_authToken=${token}\n`,
    [Symbol.dispose]() {
      for (const server of [index, files]) server[Symbol.dispose]();
    },
  };
}
