import { TAG_PREFIX } from "../processes/tags.ts";
import type { Env } from "../schemas/home.ts";
import { fullPath } from "./programs.ts";

/** Variables that describe only the caller: its shell, terminal, window and host program. */
const CALLERS_OWN = new RegExp(
  `^(${[
    "_|PWD|OLDPWD|SHLVL|COLUMNS|LINES|PS1|GPG_TTY|SSH_(TTY|CLIENT|CONNECTION)|STY|WINDOW(ID)?|TMUX(_PANE)?",
    "COLOR(TERM|FGBG)|TERM(_.*|INFO)?|LC_TERMINAL.*|(ITERM|KITTY|WEZTERM|ALACRITTY|GHOSTTY|KONSOLE|VTE|WT|ZELLIJ)_.*",
    "GNOME_TERMINAL_.*|XDG_SESSION_ID|SECURITYSESSIONID|AI_AGENT|CLAUDECODE|CLAUDE_(PID|EFFORT|PROJECT_DIR|ENV_FILE|PLUGIN_.*)",
    "CLAUDE_CODE_((MESSAGING|CHILD|STARTER)_.*|.*SESSION.*|ENTRYPOINT|EXECPATH|SSE_PORT)",
    `DELEG8_(CWD|GATE)|${TAG_PREFIX}.*`,
  ].join("|")})$`,
);

/** The environment in which a caller's agents run, in a fixed order so that equal ones look equal. */
export function agentEnvironment(callers: Env): Env {
  const kept = Object.entries({ ...callers, PATH: fullPath(callers) }).filter(([name]) => !CALLERS_OWN.test(name));
  return Object.fromEntries(kept.sort(([a], [b]) => (a < b ? -1 : 1)));
}
