# Installs all that the tests need. Source it with `root` set to the package's folder.
. "$root/server/start/bun.sh"
need_bun
PATH="${found%/*}:$PATH"
cd "$root"

# As command:Debian package.
needed="git:git lsof:lsof ps:procps make:make cc:gcc cargo:cargo"
command -v chromium-browser >/dev/null || command -v google-chrome >/dev/null || needed="$needed chromium:chromium"
[ "$(uname)" = Linux ] && needed="$needed bwrap:bubblewrap"
missing=
for pair in $needed; do
  command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
if [ -n "$missing" ] && [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
  echo "Installing$missing"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing </dev/null
  missing=
fi

# Where there is only Bun, it stands in for Node, and runs npm too.
if ! command -v npm >/dev/null; then
  tools="$root/.bun/tools"
  mkdir -p "$tools/node_modules/.bin"
  echo '*' >.bun/.gitignore
  echo '{"dependencies": {"npm": "11.19.1"}}' >"$tools/package.json"
  (cd "$tools" && bun install --no-summary)
  ln -sf "$found" "$tools/node_modules/.bin/node"
  PATH="$PATH:$tools/node_modules/.bin"
fi

bun install --frozen-lockfile
(cd test && bun install --frozen-lockfile)

if [ -n "$missing" ]; then
  echo "The tests run real programs, and these are not on PATH:$missing" >&2
  echo "Install them (on Debian: sudo apt-get install$missing) and run this again." >&2
  exit 1
fi
