/**
 * Tags where there is no /proc. macOS shows the environment of few processes, if any, but it shows the files that each
 * has open, and children inherit those too. So there a tag is also the name of an open, deleted file.
 */

const FIRST_DESCRIPTOR = 200;
const LAST_DESCRIPTOR = 219;
/** Takes the first free descriptor, so that the tags of the process above stay. The command runs even if this fails. */
const OPEN_FILE = `n=${FIRST_DESCRIPTOR} file=/tmp/$0.$$.$RANDOM
while { : >&$n; } 2>/dev/null; do n=$((n + 1)); done
set -C
eval "exec $n>\\"\\$file\\"" && /bin/rm -f "$file"
exec "$@"`;

/** Put before a program's argv. With these options bash reads no start-up file. */
export function openingFile(name: string): string[] {
  return ["/bin/bash", "--norc", "-p", "-c", OPEN_FILE, name];
}

/** The names of the files that each process holds at those descriptors. */
export async function openFiles(): Promise<Map<number, string>> {
  const lsof = Bun.which("lsof", { PATH: "/usr/sbin:/usr/bin" }) ?? "lsof";
  const descriptors = `${FIRST_DESCRIPTOR}-${LAST_DESCRIPTOR}`;
  // lsof exits with 1 when it finds nothing.
  const listing = await Bun.$`${lsof} -nPw -a -u ${process.getuid?.()} -d ${descriptors} -F n`.nothrow().text();
  return new Map(listing.split(/^p/m).map((entry) => [Number.parseInt(entry, 10), entry]));
}
