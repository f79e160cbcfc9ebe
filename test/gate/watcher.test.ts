import { afterAll, expect, spyOn, test } from "bun:test";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { only, project } from "../changes/project.ts";
import { eventually, isAlive, scratch } from "../support/scratch.ts";
import { withoutSandbox } from "./gated-agent.ts";

/** Makes the system call that its first argument names on the file that its second names, and prints the error. */
const CALLER = `#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#define CALL(name, call) if (!strcmp(argv[1], name)) return puts((call) < 0 ? strerror(errno) : "done") < 0;
static char *atPageEnd(const char *text) {
  char *pages = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  munmap(pages + 4096, 4096);
  return strcpy(pages + 4095 - strlen(text), text);
}
static int publish(const char *to) {
  char name[40];
  int fd = open("src", O_TMPFILE | O_WRONLY, 0644);
  sprintf(name, "/proc/self/fd/%d", fd);
  return write(fd, "x", 1) < 0 ? -1 : linkat(AT_FDCWD, name, AT_FDCWD, to, AT_SYMLINK_FOLLOW);
}
int main(int argc, char **argv) {
  const char *f = argv[2];
  char again[40];
  int fd = open(f, O_RDONLY), top = open(".", O_PATH);
  sprintf(again, "/dev/fd/%d", fd);
  CALL("open from a folder", chdir("/") + openat(top, f, O_WRONLY | O_TRUNC))
  CALL("open at a page's end", open(atPageEnd(f), O_RDONLY | O_TRUNC))
  CALL("open a descriptor again", open(again, O_WRONLY | O_TRUNC))
  CALL("open with private memory", prctl(PR_SET_DUMPABLE, 0) + creat(f, 0644))
  CALL("truncate", truncate(f, 0))
  CALL("fchmod", fchmod(fd, 0700))
  CALL("unlinkat", unlinkat(top, f, 0))
  CALL("exchange", renameat2(top, "src/other", top, f, RENAME_EXCHANGE))
  CALL("replace with an unnamed file", publish("src/new") + rename("src/new", f))
}`;

const tools = scratch({ git: false, files: { "caller.c": CALLER } });
const caller = join(tools.project, "caller");
Bun.spawnSync(["cc", "-o", caller, `${caller}.c`], { stderr: "inherit" });
afterAll(() => tools[Symbol.dispose]());

test.each([...CALLER.matchAll(/^ {2}CALL\("(.*?)"/gm)].map(([, name]) => name))(
  "%s is refused outside the scope, and undone inside it",
  async (name) => {
    await using world = project({ files: { "docs/f": "docs", "src/f": "src", "src/other": "other" } });
    const before = world.state();
    const agent = await world.agent({ own: ["src/**"], env: withoutSandbox(world) });
    const refused = await agent.run(`${caller} "${name}" docs/f; rm -f src/new`);
    expect(refused).toMatchObject({ output: "Permission denied\n", note: expect.stringContaining("docs/f") });
    expect(world.state()).toEqual(before);
    expect((await agent.run(`${caller} "${name}" src/f`)).output).toBe("done\n");
    expect((await agent.endTurn()).changed).toContain("src/f");
    await agent.undo();
    expect(world.state()).toEqual(before);
  },
);

test("attributes, times, owners and sockets outside the scope are refused by any call, and work inside it", async () => {
  const script = `import os, socket, struct, sys
f = sys.argv[1]
fd = os.open(f, os.O_RDONLY)
everyone = struct.pack("<I" + "HHi" * 3, 2, 1, 7, -1, 4, 7, -1, 32, 7, -1)
for call in [
  lambda: os.setxattr(f, "system.posix_acl_access", everyone),
  lambda: os.setxattr(fd, "user.a", b"1"),
  lambda: os.removexattr(f, "user.a"),
  lambda: os.utime(fd, (0, 0)),
  lambda: os.chown(fd, -1, os.getgid()),
  lambda: socket.socket(socket.AF_UNIX).bind(sys.argv[2]),
  lambda: socket.socket(socket.AF_UNIX).bind(sys.argv[2]),
  lambda: socket.socket().bind(("127.0.0.1", 0)),
]:
  try: call(); print(0, end=" ")
  except OSError as error: print(error.errno, end=" ")`;
  await using world = project({ files: { "docs/f": "docs", "src/f": "src", "calls.py": script } });
  const before = world.state();
  const agent = await world.agent({ own: ["src/**"], env: withoutSandbox(world) });
  expect((await agent.run("/usr/bin/python3 calls.py docs/f .git/s")).output).toBe(`${"13 ".repeat(7)}0 `);
  expect((await agent.run("/usr/bin/python3 calls.py src/f src/s; rm src/s")).output).toBe("0 0 0 0 0 0 98 0 ");
  expect((await agent.endTurn()).changed).toEqual(["src/f"]);
  await agent.undo();
  expect(world.state()).toEqual(before);
});

test("a signal to one thread of another's process is refused", async () => {
  await using world = project();
  await using users = Bun.spawn(["sleep", "100"]);
  const agent = await world.agent();
  const send = `import ctypes; print(ctypes.CDLL(None).tgkill(${users.pid}, ${users.pid}, 15))`;
  expect(await agent.run(`/usr/bin/python3 -c '${send}'`)).toMatchObject({
    output: "-1\n",
    note: expect.stringContaining("signal"),
  });
  expect(isAlive(users.pid)).toBe(true);
});

test("a child's end fails no held call of a program that handles SIGCHLD", async () => {
  const script = `import os, signal, subprocess
ended = []
signal.signal(signal.SIGCHLD, lambda *_: ended.append(1))
for n in range(200):
  child = subprocess.Popen(["/bin/true"])
  while child.poll() is None: os.replace("a", "b"); os.replace("b", "a")
print(len(ended) > 0)`;
  await using world = project();
  const agent = await world.agent();
  expect((await agent.run(`cd ~/.cache; touch a; /usr/bin/python3 -c '${script}'`)).output).toBe("True\n");
});

test("commands get the errors, signals, devices and pipes that they would get without the watcher", async () => {
  await using world = project({ files: { "d/f": "" } });
  const command = `mkdir d; mkdir -p /usr; rm gone; rmdir d; echo > no/f; echo > d; echo > d/f/x; ln -s x d/f; mv gone x
    set -C; echo > d/f; yes | head -1; echo a > /dev/stdout; echo b | tee >(cat) >/dev/null | cat; mkfifo p; rm p
    grep SigIgn /proc/self/status; ls /dev | grep -c .`;
  const agent = await world.agent();
  const plain = Bun.spawnSync(["bash", "-c", `exec 2>&1\n${command}`], {
    cwd: world.project,
    env: world.env,
    stdout: "pipe",
  });
  expect(await agent.run(command)).toEqual({ code: 0, output: plain.stdout.toString(), note: undefined });
  expect(await agent.endTurn()).toEqual(only());
});

test("a command's orphans are collected when they end", async () => {
  await using world = project();
  const pid = Number((await (await world.agent()).run("sleep 0.1 >/dev/null 2>&1 & echo $!")).output);
  await eventually(() => !existsSync(`/proc/${pid}`));
  expect(isAlive(pid)).toBe(false);
});

test("if the watcher dies, its commands end and the turn is cut, and the next turn has a new one", async () => {
  using orders = spyOn(MessagePort.prototype, "postMessage");
  await using world = project();
  const agent = await world.agent();
  const { code } = await agent.run("touch began; read -r _; touch more; sleep 600", async () => {
    await eventually(() => world.exists("began"));
    // Its thread cannot obey this, and dies of the error.
    orders.mock.contexts[orders.mock.calls.findLastIndex(([{ order }]) => order)].postMessage({
      order: "open",
      watch: -1,
    });
  });
  expect([code, agent.cuts]).toEqual([137, [expect.stringContaining("The watcher died")]]);
  expect(await agent.turn("touch again")).toEqual(only("again"));
});
