import { join } from "node:path";
import { isWithin } from "../paths.ts";
import { entriesOf, foldersOnWay, foldersToPin, type WritePlan } from "./plan.ts";

export const SEATBELT = "/usr/bin/sandbox-exec";
/** Seatbelt does not nest, so the scripts here run Apple's build tools with their own sandboxes off. */
const BUILD_TOOLS = join(import.meta.dir, "macos");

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
  const rules = [...entriesOf(plan)].flatMap(([path, access]) => {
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
    [start, ...reach, ...rules, ...prefixes, ...onWay, ...pinned].join("\n"),
    ...parameters.map((value) => `-D${value}`),
  ];
  return [...profile, "--", "/bin/sh", "-c", 'PATH="$0:$PATH" exec "$@"', BUILD_TOOLS];
}
