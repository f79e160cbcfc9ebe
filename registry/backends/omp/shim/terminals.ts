import type { AgentSession } from "@oh-my-pi/pi-coding-agent";
import { buildNonInteractiveEnv } from "@oh-my-pi/pi-coding-agent/exec/non-interactive-env";
import { Command } from "../../../processes/command.ts";
import type { Env } from "../../../schemas/home.ts";
import { BUN_SETTINGS } from "../protocol.ts";

/** omp shows the model both ends of this, and saves the rest for it to read. */
const KEPT_OUTPUT = 10_000_000;

export interface Admitted {
  argv: string[];
  env: Env;
}

/**
 * Starts a session's commands, as an editor that embeds omp does. omp's own shell would copy the whole shared process for
 * each, which takes 20 ms at 500 MB.
 */
export class Terminals {
  readonly #admitted = new Map<string, Admitted>();

  /** `printed` is told whenever a command prints. */
  constructor(session: AgentSession, printed: () => void) {
    session.setClientBridge({
      capabilities: { terminal: true },
      createTerminal: async ({ args = [], cwd = "/" }) => {
        const terminalId = args.at(-1)?.split(" ").at(-1) ?? "";
        const admitted = this.#admitted.get(terminalId);
        if (!admitted) throw new Error("deleg8 has not admitted this command.");
        const env = { ...session.settings.getShellConfig().env, ...buildNonInteractiveEnv(admitted.env) };
        for (const [name, value] of Object.entries(BUN_SETTINGS)) if (env[name] === value) delete env[name];
        const command = new Command(admitted.argv, { cwd, env, kept: KEPT_OUTPUT, onOutput: printed });
        // omp asks for all the output four times a second, to draw it.
        let isOver = false;
        const over = (): void => {
          isOver = true;
        };
        return {
          terminalId,
          waitForExit: async () => ({ exitCode: await command.exited.finally(over) }),
          currentOutput: async () => ({ output: isOver ? command.output : "", truncated: command.isCut }),
          kill: () => Promise.try(over).then(() => command.end()),
          release: async () => {},
        };
      },
    });
  }

  /** Gives the line for omp's bash tool that stands for a command. In a shell, it would only fail. */
  admit(call: string, command: Admitted): string {
    this.#admitted.set(call, command);
    return `echo 'This omp does not let deleg8 start its commands.'; false ${call}`;
  }

  forget(call: string): void {
    this.#admitted.delete(call);
  }
}
