#!/bin/sh
# Sets up, then runs all the tests, or the files given.
set -e
root=$(cd "$(dirname "$0")/.." && pwd)
. "$root/test/setup.sh"
[ $# -gt 0 ] || set -- ./test
exec bun test --timeout 120000 "$@"
