#!/bin/sh
# Sets up, then runs the demo.
set -e
root=$(cd "$(dirname "$0")/../.." && pwd)
. "$root/server/start/bun.sh"
need_bun
PATH="${found%/*}:$PATH"
cd "$root"

command -v git >/dev/null || { echo "The demo needs git. Install it, and run this again." >&2; exit 1; }
sh server/deleg8.sh --version >/dev/null
if [ ! -e test/node_modules/.bin/omp ]; then
  echo "Installing omp in test/demo/node_modules"
  version=$(bun -p 'require("./test/package.json").devDependencies["@oh-my-pi/pi-coding-agent"]')
  platform=$(bun -p 'process.platform + "-" + process.arch')
  # Of omp's optional packages it needs only its native build. The others, and its peers, take 700 MB.
  (cd test/demo && bun add --no-save --omit=optional --omit=peer --ignore-scripts --no-summary \
    "@oh-my-pi/pi-coding-agent@$version" "@oh-my-pi/pi-natives-$platform@$version")
  PATH="$root/test/demo/node_modules/.bin:$PATH"
fi
exec_bun test/demo/demo.ts
