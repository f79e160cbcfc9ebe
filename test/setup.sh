# Installs all that the tests need. Source it with `root` set to the package's folder.
. "$root/server/start/bun.sh"
need_bun
PATH="${found%/*}:$PATH:/usr/sbin"
cd "$root"

# As command:Debian package.
needed="git:git lsof:lsof ps:procps make:make cc:gcc cargo:cargo curl:curl openssl:openssl"
needed="$needed git-lfs:git-lfs git-crypt:git-crypt python3:python3 pip3:python3-pip ssh:openssh-client"
python3 -c 'import ensurepip' 2>/dev/null || needed="$needed python3-venv:python3-venv"
command -v firefox >/dev/null || needed="$needed firefox-esr:firefox-esr"
command -v chromium-browser >/dev/null || command -v google-chrome >/dev/null || needed="$needed chromium:chromium"
[ "$(uname)" = Linux ] && needed="$needed bwrap:bubblewrap ip:iproute2 unshare:util-linux sshd:openssh-server"
missing=

from_debian() {
  absent=
  for pair; do
    command -v "${pair%:*}" >/dev/null || absent="$absent ${pair#*:}"
  done
  if [ -n "$absent" ] && [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    echo "Installing$absent"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $absent </dev/null
  else
    missing="$missing$absent"
  fi
}

# Takes a folder's name, then pairs of command:conda-forge package. The folder goes last on PATH.
from_conda() {
  prefix="$HOME/.cache/deleg8-test-tools/$1"
  PATH="$PATH:$prefix/bin"
  shift
  absent=
  for pair; do
    command -v "${pair%:*}" >/dev/null || absent="$absent ${pair#*:}"
  done
  if [ -n "$absent" ] && command -v micromamba >/dev/null; then
    echo "Installing$absent"
    [ -d "$prefix/conda-meta" ] && verb=install || verb=create
    micromamba "$verb" -y -q -p "$prefix" -c conda-forge $absent </dev/null
  else
    missing="$missing$absent"
  fi
}

require_all() {
  [ -n "$missing" ] || return 0
  echo "The tests run real programs, and these are not on PATH:$missing" >&2
  echo "Install them, as with apt-get or micromamba, and run this again." >&2
  exit 1
}

from_debian $needed
from_conda toolchains uv:uv go:go-nocgo pnpm:pnpm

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

require_all
