# Installs all that the tests need. Source it with `root` set to the package's folder.
. "$root/server/start/bun.sh"
need_bun
PATH="${found%/*}:$PATH:/usr/sbin"
cd "$root"

# As command:Debian package, or file:Debian package. Debian's mirrors drop a version once it has a security fix, so these cannot be named by
# version. The release holds them instead: within one, Debian changes a package only to fix it.
needed="git:git lsof:lsof ps:procps make:make cc:gcc cargo:cargo curl:curl openssl:openssl"
needed="$needed git-lfs:git-lfs git-crypt:git-crypt python3:python3 pip3:python3-pip ssh:openssh-client zsh:zsh"
python3 -c 'import ensurepip' 2>/dev/null || needed="$needed python3-venv:python3-venv"
command -v firefox >/dev/null || needed="$needed firefox-esr:firefox-esr"
command -v chromium-browser >/dev/null || command -v google-chrome >/dev/null || needed="$needed chromium:chromium"
if [ "$(uname)" = Linux ]; then
  needed="$needed bwrap:bubblewrap ip:iproute2 unshare:util-linux sshd:openssh-server socat:socat fusermount3:fuse3"
  needed="$needed /usr/include/fuse3/fuse.h:libfuse3-dev /usr/include/utf8proc.h:libutf8proc-dev"
fi
missing=

from_debian() {
  absent=
  for pair; do
    case $pair in /*) [ -e "${pair%:*}" ] ;; *) command -v "${pair%:*}" >/dev/null ;; esac || absent="$absent ${pair#*:}"
  done
  if [ -n "$absent" ] && [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    echo "Installing$absent"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $absent </dev/null
  else
    missing="$missing$absent"
  fi
}

# Takes a folder's name, then command:package=version for each package of conda-forge. Another version is replaced.
from_conda() {
  prefix="$HOME/.cache/deleg8-test-tools/$1"
  shift
  absent=
  for pair; do
    package=${pair#*:}
    case $package in *=?*) ;; *) echo "Give $package a version, as in $package=1.2.3." >&2 && exit 1 ;; esac
    ls "$prefix/conda-meta/${package%=*}-${package#*=}"-*.json >/dev/null 2>&1 || absent="$absent $package"
  done
  if [ -n "$absent" ] && command -v micromamba >/dev/null; then
    echo "Installing$absent"
    [ -d "$prefix/conda-meta" ] && verb=install || verb=create
    # All are named, so that installing one cannot move another.
    micromamba "$verb" -y -q -p "$prefix" -c conda-forge $(printf '%s\n' "$@" | sed 's/.*://; s/=/==/') </dev/null
  elif [ -n "$absent" ]; then
    echo "With no micromamba to install$absent, the tests use whichever versions they find." >&2
  fi
  # The folder goes last, as it also holds what the packages depend on, such as Node. Links put the commands first.
  PATH="$prefix/first:$PATH:$prefix/bin"
  for pair; do
    name=${pair%:*}
    if ! command -v "$name" >/dev/null; then
      missing="$missing ${pair#*:}"
    elif [ -e "$prefix/bin/$name" ] && ! [ "$(command -v "$name")" -ef "$prefix/bin/$name" ]; then
      mkdir -p "$prefix/first" && ln -sf "../bin/$name" "$prefix/first/$name" && hash -r
    fi
  done
}

require_all() {
  [ -n "$missing" ] || return 0
  echo "The tests run real programs, and these are not on PATH:$missing" >&2
  echo "Install them, as with apt-get or micromamba, and run this again." >&2
  exit 1
}

from_debian $needed
from_conda toolchains uv:uv=0.12.21 go:go-nocgo=1.26.3 pnpm:pnpm=10.33.0
from_conda builds gradle:gradle=9.3.1 lefthook:lefthook=2.1.4 sbt:sbt=1.12.6 sccache:sccache=0.11.0 jj:jujutsu=0.40.0 mise:mise=2026.4.3 direnv:direnv=2.37.1
from_conda forge gitea:gitea=1.25.5 gh:gh=2.102.0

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
