import { join } from "node:path";
import { isWithin } from "../paths.ts";
import { foldersOnWay, foldersToPin, plannedPaths, type WritePlan } from "./plan.ts";

export const SEATBELT = "/usr/bin/sandbox-exec";
/** The scripts here stand before programs that would fail inside Seatbelt. */
const STAND_INS = join(import.meta.dir, "macos");
/** Seatbelt does not nest, so Chrome must do without its own sandbox. Playwright's does anyway. */
const VARIABLES = "PUPPETEER_DANGEROUS_NO_SANDBOX=true ELECTRON_DISABLE_SANDBOX=1";
/** Java spells loopback `::ffff:127.0.0.1`, which Seatbelt does not take for `localhost`. */
const JAVA_ON_IPV4 = 'JAVA_TOOL_OPTIONS="-Djava.net.preferIPv4Stack=true $JAVA_TOOL_OPTIONS"';

/** `ps` is setuid, so it cannot start inside a sandbox. It only reads. */
const RUN_PS = '(allow process-exec (with no-sandbox) (literal "/bin/ps"))';
const READING = "file-read* file-test-existence";
/** Sockets in the file system stay in reach, but for the one that looks up names. */
const ONLY_LOOPBACK =
  '(deny network-outbound (remote ip "*:*"))(allow network-outbound (remote ip "localhost:*"))' +
  '(deny network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))';
const OWN_SIGNALS = "(deny signal)(allow signal (target same-sandbox))";
/** These have the desktop start programs outside the sandbox. */
const NO_DESKTOP = "(deny appleevent-send)(deny lsopen)";

/** In a profile the last rule that matches decides. Paths go in as parameters, so none can be read as a rule. */
export function seatbeltArguments(plan: WritePlan): string[] {
  const parameters: string[] = [];
  const parameter = (text: string): string => {
    parameters.push(`P${parameters.length}=${text}`);
    return `(param "P${parameters.length - 1}")`;
  };
  const writing = (allowed: boolean, where: string): string => `(${allowed ? "allow" : "deny"} file-write* ${where})`;
  const rules = [...plannedPaths(plan)].flatMap(([path, access]) => {
    const where = `(subpath ${parameter(path)})`;
    const sight = (verb: string, how = ""): string =>
      `(${verb} ${READING} ${how}${where})(${verb} network-outbound (remote unix-socket ${where}))`;
    const isLetThrough = [plan.hidden, plan.home?.path ?? []].flat().some((folder) => isWithin(path, folder));
    const reading = { hidden: sight("deny"), absent: sight("deny", "(with errno ENOENT) ") }[access as string];
    const own = writing(access === "writable", where) + (reading ?? (isLetThrough ? sight("allow") : ""));
    const patterns = plan.patterns?.folder === path ? plan.patterns.rules : [];
    return [own, ...patterns.map(({ regex, writable }) => writing(writable, `(regex ${parameter(regex)})`))];
  });
  const prefixes = (plan.prefixes ?? []).map(
    (prefix) => `(allow file-write* ${READING} (prefix ${parameter(prefix)}))`,
  );
  const onWay = foldersOnWay(plan).map((folder) => `(allow ${READING} (literal ${parameter(folder)}))`);
  const pinned = foldersToPin(plan).map((folder) => `(deny file-write-unlink (literal ${parameter(folder)}))`);
  const start = '(version 1)(allow default)(deny file-write*)(allow file-write* (subpath "/dev"))';
  const { network, signals } = plan.confines ?? {};
  const reach = [network ? ONLY_LOOPBACK : [], signals ? OWN_SIGNALS : [], plan.confines ? NO_DESKTOP : []].flat();
  const profile = [
    "-p",
    [start + RUN_PS, ...reach, ...rules, ...prefixes, ...onWay, ...pinned].join("\n"),
    ...parameters.map((value) => `-D${value}`),
  ];
  const script = `export PATH="$0:$PATH" ${VARIABLES} ${network ? JAVA_ON_IPV4 : ""}; exec "$@"`;
  return [...profile, "--", "/bin/sh", "-c", script, STAND_INS];
}
