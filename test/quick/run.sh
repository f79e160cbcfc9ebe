#!/bin/sh
# The linter, the type checker, and the tests that need no backend, browser or OS sandbox. It installs none of those.
set -e
root=$(cd "$(dirname "$0")/../.." && pwd)
. "$root/server/start/bun.sh"
need_bun
PATH="${found%/*}:$PATH"
cd "$root"

bun install --frozen-lockfile --silent
(cd test && bun install --frozen-lockfile --silent --omit=dev --ignore-scripts)
sh test/check.sh
exec bun test --timeout 120000 --parallel --only-failures $(bun test/quick/files.ts)
