import { eventually } from "../support/scratch.ts";
import { deleg8Command } from "../support/world.ts";

function recorder() {
  const decoder = new TextDecoder();
  const self = {
    text: "",
    add: (bytes) => {
      self.text += decoder.decode(bytes, { stream: true });
    },
    /** Waits until what was written since the last `clear` holds `wanted`. */
    shows: (wanted) =>
      eventually(() => (wanted.test ? wanted.test(self.text) : self.text.includes(wanted)), 60_000).catch(() => {
        throw new Error(`${wanted} is not in ${JSON.stringify(self.text.slice(-2000))}`);
      }),
    clear: () => {
      self.text = "";
    },
  };
  return self;
}

/** Runs a program on a pseudo-terminal of its own. */
export function onTerminal(world, command, { cols = 100, rows = 24, env } = {}) {
  const screen = recorder();
  const child = Bun.spawn(command, {
    cwd: world.project,
    env: { ...world.env, TERM: "xterm-256color", ...env },
    terminal: { cols, rows, data: (_, bytes) => screen.add(bytes) },
  });
  return Object.assign(screen, {
    exited: child.exited,
    type: (keys) => child.terminal.write(keys),
    resize: (...size) => child.terminal.resize(...size),
    [Symbol.dispose]() {
      child.kill("SIGKILL");
      child.terminal.close();
    },
  });
}

/** Runs deleg8 into a pipe that is read as it fills. `finished` gives the exit code. */
export function inPipe(world, args) {
  const output = recorder();
  const options = { cwd: world.project, env: world.env, stdio: ["ignore", "pipe", "inherit"] };
  const child = Bun.spawn([...deleg8Command, ...args], options);
  const finished = child.stdout.pipeTo(new WritableStream({ write: output.add })).then(() => child.exited);
  return Object.assign(output, { finished, [Symbol.dispose]: () => child.kill() });
}
