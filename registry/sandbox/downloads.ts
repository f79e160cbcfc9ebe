import { rootCertificates } from "node:tls";
import { readText } from "../files.ts";
import type { Env } from "../schemas/home.ts";
import { parseJson } from "../text.ts";
import { hostIn } from "./hosts.ts";
import { upstreamFor } from "./proxy.ts";
import type { Registry } from "./registries.ts";

// An npm registry may serve its files from other hosts. The proxy cannot see into TLS, so the registry is asked for a package.

const ANSWER_MS = 10_000;
const MOST_REDIRECTS = 4;
const CERTIFICATES = [
  "NODE_EXTRA_CA_CERTS",
  "npm_config_cafile",
  "SSL_CERT_FILE",
  "PIP_CERT",
  "REQUESTS_CA_BUNDLE",
  "CARGO_HTTP_CAINFO",
  "GIT_SSL_CAINFO",
];

/** The authorities that a caller's tools trust. */
export function certificatesOf(env: Env): string[] {
  return [...rootCertificates, ...CERTIFICATES.map((variable) => readText(env[variable] ?? "")).filter(Boolean)];
}

/** The hosts that an npm registry sends a client to for one package. `login` is sent to the registry's own host alone. */
export async function downloadHosts(
  { url, host }: Registry,
  name: string,
  login: string | undefined,
  env: Env,
): Promise<string[]> {
  const hosts = new Set<string>();
  const ca = certificatesOf(env);
  const signal = AbortSignal.timeout(ANSWER_MS);
  async function get(address: string, redirects = 0): Promise<Response> {
    const next = hostIn(address) ?? "";
    hosts.add(next);
    // Only the registry itself is asked. Where it points is the answer.
    if (next !== host || redirects > MOST_REDIRECTS) throw new Error("It has left the registry.");
    const headers = { accept: "application/vnd.npm.install-v1+json, */*", ...(login && { authorization: login }) };
    const proxy = upstreamFor(env, host, address.startsWith("https") ? "https" : "http");
    const response = await fetch(address, { headers, redirect: "manual", signal, proxy, tls: { ca } });
    const location = response.headers.get("location");
    return location ? get(new URL(location, address).href, redirects + 1) : response;
  }
  try {
    const base = url.replace(/\/\/[^/]*@/, "//").replace(/\/+$/, "");
    const { versions } = Object(parseJson(await (await get(`${base}/${name.replace("/", "%2f")}`)).text()));
    const file = Object(Object.values(versions ?? {}).at(-1)).dist?.tarball;
    if (file) await (await get(file)).body?.cancel();
  } catch {
    // It has no such package, or does not answer. The hosts that it named so far stand.
  }
  return [...hosts];
}
