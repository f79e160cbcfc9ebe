# Finds Bun for the scripts that start deleg8. Source it with `root` set to the package's folder.

# Sets `found`. A desktop app's PATH is bare, and a relative entry would let the current project supply the program.
find_program() {
  rest="$root/.bun:$PATH:$HOME/.bun/bin:$HOME/.local/bin:$HOME/.npm-global/bin:$HOME/.volta/bin"
  rest="$rest:/opt/homebrew/bin:/home/linuxbrew/.linuxbrew/bin:/usr/local/bin:/usr/bin:"
  while [ -n "$rest" ]; do
    found="${rest%%:*}/$1"
    rest=${rest#*:}
    case $found in /?*/*) [ -f "$found" ] && [ -x "$found" ] && return ;; esac
  done
  for found in "$HOME"/.nvm/versions/node/*/bin/"$1"; do [ -x "$found" ] && return; done
  return 1
}

# Puts the tested release in .bun. The last step is a rename, so several may do this at once.
fetch_bun() (
  find_program npm || exit
  PATH="${found%/*}:/usr/bin:/bin"
  echo "deleg8: Bun is not installed, so a private copy goes in $root/.bun" >&2
  mkdir -p "$root/.bun" && cd "$root/.bun" && echo '*' >.gitignore && folder=$(mktemp -d "$PWD/XXXXXX") || exit
  trap 'rm -rf "$folder"' EXIT
  npm install --prefix "$folder" --ignore-scripts bun@1.5.0 </dev/null >&2 || exit
  for build in "$folder"/node_modules/@oven/*/bin/bun; do
    "$build" --version >/dev/null 2>&1 && mv -f "$build" bun && exit
  done
  exit 1
)

need_bun() {
  find_program bun || { fetch_bun && find_program bun; } || {
    echo "deleg8 runs on Bun, which was not found. Install it (https://bun.sh), or put it on PATH." >&2
    exit 127
  }
}

# The flags keep the current project's .env, bunfig.toml and tsconfig.json from loading; the last one's `paths` could
# replace the script itself. With `exec`, Bun is the host's own child, which is how the daemon knows that a hook and
# an MCP server belong to one window.
exec_bun() {
  exec "$found" --no-env-file --config="$root/bunfig.toml" --tsconfig-override=/dev/null "$@"
}
