import { rootCertificates } from "node:tls";
import { readText } from "../files.ts";
import type { Env } from "../schemas/home.ts";
import { parseJson } from "../text.ts";
import { hostIn } from "./hosts.ts";
import { upstreamFor } from "./proxy.ts";
import type { Registry } from "./registries.ts";

// A registry may serve its files from other hosts. The proxy cannot see into TLS, so the registry is asked for a package.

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

type Get = (url: string) => Promise<Response>;

/** For each kind of registry, the address of one file of a package. */
const FILE_OF: Record<
  NonNullable<Registry["kind"]>,
  (base: string, name: string, get: Get) => Promise<string | undefined>
> = {
  async npm(base, name, get) {
    const { versions } = Object(parseJson(await (await get(`${base}/${name.replace("/", "%2f")}`)).text()));
    return Object(Object.values(versions ?? {}).at(-1)).dist?.tarball;
  },
  async python(base, name, get) {
    const page = await get(`${base}/${name.toLowerCase().replace(/[_.]+/g, "-")}/`);
    const link = /href="([^"]+\.(?:whl|tar\.gz|zip)\b[^"]*)"/.exec(await page.text())?.[1];
    return link && new URL(link, page.url).href;
  },
  async cargo(base, name, get) {
    const { dl } = Object(parseJson(await (await get(`${base}/config.json`)).text()));
    const folder =
      name.length > 3 ? `${name.slice(0, 2)}/${name.slice(2, 4)}` : name.length === 3 ? `3/${name[0]}` : name.length;
    const version = /"vers": ?"([^"]+)/.exec(await (await get(`${base}/${folder}/${name}`)).text())?.[1] ?? "0";
    const template: string = dl.includes("{") ? dl : `${dl}/{crate}/{version}/download`;
    return template
      .replace("{crate}", name)
      .replace("{version}", version)
      .replace(/\{(lower)?prefix\}/, String(folder));
  },
  async go(base, name, get) {
    const [module = "", pinned] = name.replace(/[A-Z]/g, (letter) => `!${letter.toLowerCase()}`).split("@");
    const version = pinned?.startsWith("v")
      ? pinned
      : (await (await get(`${base}/${module}/@v/list`)).text()).split("\n")[0];
    return `${base}/${module}/@v/${version}.zip`;
  },
};

/** The hosts that a registry sends a client to for one package. `login` is sent to the registry's own host alone. */
export async function downloadHosts(
  { url, host, kind }: Registry,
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
    const accept = "application/vnd.npm.install-v1+json, text/html, */*";
    const headers = { accept, ...(login && { authorization: login }) };
    const proxy = upstreamFor(env, host, address.startsWith("https") ? "https" : "http");
    const response = await fetch(address, { headers, redirect: "manual", signal, proxy, tls: { ca } });
    const location = response.headers.get("location");
    return location ? get(new URL(location, address).href, redirects + 1) : response;
  }
  try {
    const file = kind && (await FILE_OF[kind](url.replace(/\/\/[^/]*@/, "//").replace(/\/+$/, ""), name, get));
    if (file) await (await get(file)).body?.cancel();
  } catch {
    // It has no such package, or does not answer. The hosts that it named so far stand.
  }
  return [...hosts];
}
