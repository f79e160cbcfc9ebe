import { parseEnv } from "node:util";
import type { Env } from "./schemas/home.ts";

const SECRET_NAME =
  /KEY(?!BOARD|RING|MAP|TIMEOUT)|TOKEN(?!IZ)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|AUTHORIZATION|(^|_)(AUTH|PASS|PAT|DSN)$|_PWD$/i;
/** Variables such as `GITHUB_TOKEN_FILE` say where a secret is, and their values occur in honest output. */
const POINTER_NAME = /_(FILE|PATH|DIR|SOCK|URL)$|^GIT_CONFIG_KEY_/i;
export const URL_PASSWORD = /:\/\/[^/\s:@]*:([^/\s@]+)@/;
const RANDOM = /(?=[A-Za-z]{0,19}\d)(?=\d{0,19}[A-Za-z])[A-Za-z\d]{20}/;
/** Shorter values, such as `true`, would blank out ordinary words. */
const SHORTEST = 8;

/** The secret values of every environment that this daemon has seen, longest first, each with its stand-in. */
let secrets: [value: string, standIn: string][] = [];

export function isSecretName(name: string): boolean {
  return (SECRET_NAME.test(name) && !POINTER_NAME.test(name)) || /WEBHOOK/i.test(name);
}

function secretsOf(env: Env): [name: string, secret: string][] {
  return Object.entries(env).flatMap(([name, value]) => {
    const secret = isSecretName(name) ? value : URL_PASSWORD.exec(value)?.[1];
    return secret && secret.length >= SHORTEST ? [[name, secret]] : [];
  });
}

export function learnSecrets(env: Env): void {
  learn(secretsOf(env));
}

/** In such a file a long random text counts whatever its name, and a plain word such as `postgres` does not. */
export function learnEnvFile(text: string): void {
  const env = parseEnv(text.replace(/^\ufeff/, "")) as Env;
  const random = Object.entries(env).filter(
    ([name, value]) => RANDOM.test(value) && !/PUBLIC|_ID$|SHA|COMMIT/.test(name),
  );
  // A key of several lines may be shown a line at a time, as in a diff.
  const lines = [...secretsOf(env), ...random].flatMap(([name, value]) =>
    value.split("\n").map((line): [string, string] => [name, line]),
  );
  learn(lines.filter(([, value]) => value.length >= SHORTEST && !/^([a-z]{1,10}$|\$\{|-----)/.test(value)));
}

/** Learns the logins in package managers' settings. */
export function learnLogins(text: string): void {
  const values = [/(?:token|password|_auth)(?:"? *[=:] *["']?|>)([^\s"'<]+)/gi, new RegExp(URL_PASSWORD, "g")]
    .flatMap((pattern) => [...text.matchAll(pattern)].map(([, value = ""]) => value))
    .filter((value) => value.length >= SHORTEST && !value.startsWith("$"));
  learn(values.map((value) => ["registry login", value]));
}

/** Whether a text holds a known secret, also as it would be written in a URL. */
export function holdsSecret(text: string): boolean {
  return secrets.some(([value]) => text.includes(value) || text.includes(encodeURIComponent(value.toWellFormed())));
}

function learn(found: [name: string, secret: string][]): void {
  const known = new Map(secrets);
  for (const [name, secret] of found) {
    for (const spelling of [secret, JSON.stringify(secret).slice(1, -1)]) known.set(spelling, `[redacted ${name}]`);
  }
  secrets = [...known].sort(([a], [b]) => b.length - a.length);
}

/** Takes a caller's secrets out of a text that must be stored and used later, so that `unseal` can put them back. */
export function seal(text: string, env: Env): string {
  const longestFirst = secretsOf(env).sort(([, a], [, b]) => b.length - a.length);
  return longestFirst.reduce((rest, [name, secret]) => rest.replaceAll(secret, () => `\0secret ${name}\0`), text);
}

/** A secret that this environment lacks reads as its variable's name. */
export function unseal(text: string, env: Env): string {
  return text.replace(
    /\0secret ([^\0]+)\0/g,
    (_, name) => secretsOf({ [name]: env[name] ?? "" })[0]?.[1] ?? `$${name}`,
  );
}

export function redact(text: string): string {
  return secrets.reduce((rest, [value, standIn]) => rest.replaceAll(value, () => standIn), text);
}

/** Redacts each string in a JSON value. */
export function redactAll<T>(value: T): T {
  if (typeof value === "string") return redact(value) as T;
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(redactAll) as T;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [redact(key), redactAll(item)])) as T;
}

/** How many characters at the end of a growing text may be the start of a secret, and so must be held back. */
export function unfinishedSecret(text: string): number {
  let longest = 0;
  for (const [value] of secrets) {
    for (let length = Math.min(value.length - 1, text.length); length > longest; length--) {
      if (text[text.length - length] === value[0] && text.endsWith(value.slice(0, length))) longest = length;
    }
  }
  return longest;
}
