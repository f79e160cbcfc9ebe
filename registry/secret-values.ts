import { parseEnv } from "node:util";
import type { Env } from "./schemas/home.ts";

/** What counts as a secret, in an environment and in a file. */

export type NamedValue = [name: string, value: string];

const SECRET_NAME =
  /KEY(?!BOARD|RING|MAP|TIMEOUT)|TOKEN(?!IZ)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|AUTHORIZATION|(^|_)(AUTH|PASS|PAT|DSN)$|_PWD$/i;
/** Variables such as `GITHUB_TOKEN_FILE` say where a secret is, and their values occur in honest output. */
const POINTER_NAME = /_(FILE|PATH|DIR|SOCK|URL)$|^GIT_CONFIG_KEY_/i;
/** These name the secret itself, where `SORT_KEY` or `TOKEN_TYPE` may name a column or a setting. */
const PASSWORD_NAME = /(PASS(WORD|WD|PHRASE)?|PWD|SECRET|TOKEN|(API|ACCESS|PRIVATE|SECRET)[_-]?KEY)$/i;
export const URL_PASSWORD = /:\/\/[^/\s:@]*:([^/\s@]+)@/;
const RANDOM = /(?=[A-Za-z]{0,19}\d)(?=\d{0,19}[A-Za-z])[A-Za-z\d]{20}/;
/** Shorter values, such as `true`, would blank out ordinary words. */
const SHORTEST = 8;

const ONE_WORD = /^[A-Za-z][a-z]{0,11}$/;
/** A number, or a name from code such as `created_at`. More than two words with hyphens make a passphrase. */
const FEW_WORDS = /^(\d+|[A-Za-z][a-z]{0,13}(-[a-z]{1,13}|([_.:/ ][A-Za-z][a-z]{0,13}|[A-Z][a-z]{1,13}){0,3}))$/;
/** As in `${TOKEN}`, which stands for a secret that is kept elsewhere. */
const REFERENCE = /^\$(\{.*\}|[A-Z_]+)$/;

export function isSecretName(name: string): boolean {
  return (SECRET_NAME.test(name) && !POINTER_NAME.test(name)) || /WEBHOOK/i.test(name);
}

/** The part of a variable that its name or its form marks as secret, whatever that part is. */
export function secretPart(name: string, value: string): string | undefined {
  return isSecretName(name) ? value : URL_PASSWORD.exec(value)?.[1];
}

function isOrdinary([name, value]: NamedValue): boolean {
  const words = PASSWORD_NAME.test(name) || !isSecretName(name) ? ONE_WORD : FEW_WORDS;
  return value.length < SHORTEST || REFERENCE.test(value) || words.test(value);
}

export function secretsInEnv(env: Env): NamedValue[] {
  return Object.entries(env)
    .map(([name, value]): NamedValue => [name, secretPart(name, value) ?? ""])
    .filter((found) => !isOrdinary(found));
}

/** In a `.env` file, a long random text counts whatever its name. */
export function secretsInEnvFile(text: string): NamedValue[] {
  const env = parseEnv(text.replace(/^\ufeff/, "")) as Env;
  const random = Object.entries(env).filter(
    ([name, value]) => RANDOM.test(value) && !/PUBLIC|_ID$|SHA|COMMIT/.test(name),
  );
  return [...secretsInEnv(env), ...random];
}

/** A name and its value, as JSON, YAML, TOML, HCL, INI and XML write them. In `.npmrc`, a name starts at `:_`. */
const SETTING = /([\w-]{1,80})(?:["']?[ \t]*[=:][ \t]*["']?|>)(?:Bearer |Basic |token )?((?:(?!:_)[^\s"'<])+)/gi;
const URL_LOGIN = /:\/\/(?:[^/\s:@]*:([^/\s@]+)|([\w-]{20,}))@/g;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----((?:[^-]|-(?!-))*)/g;

/** In a file of any format: settings with secret names, logins in URLs, and private keys. */
export function secretsInSettings(text: string): NamedValue[] {
  const settings = text.matchAll(SETTING).filter(([, name = ""]) => isSecretName(name));
  const keyLines = text.matchAll(PRIVATE_KEY).flatMap(([, key = ""]) => key.split(/\s|\\n/));
  return [
    ...settings.map(([, name = "", value = ""]): NamedValue => [name, value]),
    ...text.matchAll(URL_LOGIN).map(([, password, token = ""]): NamedValue => ["login in a URL", password ?? token]),
    ...keyLines.map((line): NamedValue => ["private key", line]),
  ].filter((found) => !isOrdinary(found));
}

/** A key of several lines may be shown a line at a time, as in a diff. */
export function linesOf([name, value]: NamedValue): NamedValue[] {
  const lines = value.split(/\r?\n/).filter((line) => line.length >= SHORTEST && !line.startsWith("-----"));
  return lines.map((line) => [name, line]);
}
