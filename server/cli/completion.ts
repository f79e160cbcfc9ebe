import { Database } from "bun:sqlite";
import type { Command, Option } from "commander";
import { findProject } from "../../registry/git/project.ts";
import { storeFile } from "../../registry/schemas/home.ts";
import { AgentRows } from "../../registry/store/agents.ts";
import { BatchRows } from "../../registry/store/batches.ts";
import { findHome, projectFolder } from "../home.ts";

/** Each script hands the words so far to `deleg8 complete`, and offers files where that has nothing. */
export const scripts: Record<string, string> = {
  bash: `_deleg8() {
  local IFS=$'\\n'
  COMPREPLY=($(deleg8 complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _deleg8 deleg8`,
  zsh: `#compdef deleg8
_deleg8() {
  local -a found
  found=(\${(f)"$(deleg8 complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -- $found; else _files; fi
}
if [[ $funcstack[1] == _deleg8 ]]; then _deleg8 "$@"; else compdef _deleg8 deleg8; fi`,
  fish: `function __deleg8_complete
  set -l typed (commandline -ct)
  set -l found (deleg8 complete -- (commandline -opc)[2..] "$typed" 2>/dev/null)
  if set -q found[1]; printf '%s\\n' $found; else; __fish_complete_path "$typed"; end
end
complete -c deleg8 -f -a '(__deleg8_complete)'`,
};

const AGENT_OPTIONS = ["--after", "--fork-from"];

/** Agents outlive the daemon, and a Tab must not start it, so the names come straight from the store. */
function agentNames(): string[] {
  try {
    using store = new Database(storeFile(findHome()), { readonly: true });
    const { root } = findProject(projectFolder());
    return [...new BatchRows(store).names(root), ...new AgentRows(store).names(root)];
  } catch {
    return [];
  }
}

function valuesOf(option: Option | undefined): string[] {
  return AGENT_OPTIONS.includes(option?.long ?? "") ? agentNames() : (option?.argChoices ?? []);
}

function candidates(command: Command, earlier: string[], typed: string): string[] {
  const subcommand = command.commands.find((each) => each.name() === earlier[0]);
  if (subcommand) return candidates(subcommand, earlier.slice(1), typed);
  const help = command.createHelp();
  const takingValue = (word = ""): Option | undefined =>
    command.options.find(({ long, required }) => required && long === word.replaceAll("_", "-"));

  const open = takingValue(earlier.at(-1));
  if (open) return valuesOf(open);
  const [, flag] = typed.match(/^(--[^=]+)=/) ?? [];
  if (flag) return valuesOf(takingValue(flag)).map((value) => `${flag}=${value}`);
  if (typed.startsWith("-")) return help.visibleOptions(command).flatMap(({ long }) => long ?? []);
  if (command.commands.length) return help.visibleCommands(command).map((each) => each.name());

  const given = earlier.filter((word, index) => !word.startsWith("-") && !takingValue(earlier[index - 1]));
  const argument = command.registeredArguments.find(({ variadic }, index) => variadic || index === given.length);
  const namesAgent = argument?.name().startsWith("agent_id") && command.name() !== "spawn";
  return namesAgent ? agentNames().filter((name) => !given.includes(name)) : (argument?.argChoices ?? []);
}

/** What the last of `words` may become. */
export function complete(program: Command, words: string[]): string[] {
  // Bash makes a word of the sign in `--format=raw`.
  const typed = words.at(-1)?.replace(/^=$/, "") ?? "";
  const earlier = words.slice(0, -1).filter((word) => word !== "=");
  return candidates(program, earlier, typed).filter((word) => word.startsWith(typed));
}
