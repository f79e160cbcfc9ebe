import type { Route } from "./host.ts";

/** Nobody could answer a prompt, and nothing of this machine's is to be within reach of the other. */
const OPTIONS = [
  "BatchMode=yes",
  "ConnectTimeout=20",
  "ForwardAgent=no",
  "ForwardX11=no",
  "ClearAllForwardings=yes",
  "RemoteCommand=none",
].flatMap((option) => ["-o", option]);

const WOULD_PROMPT = /Host key verification failed|Permission denied/;

/** The user's own `ssh`, with their config, keys and known hosts. */
export function overSsh(destination: string): Route {
  return {
    command: () => ["ssh", "-T", ...OPTIONS, "--", destination, "sh"],
    explain: (why) =>
      WOULD_PROMPT.test(why)
        ? `${why} deleg8 cannot answer a prompt. Make \`ssh ${destination}\` work without one: accept its host key, and put your key in ssh-agent.`
        : why,
  };
}
