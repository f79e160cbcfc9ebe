#!/bin/sh
# Sets up, then runs all the tests, or the files given.
set -e
root=$(cd "$(dirname "$0")/.." && pwd)
. "$root/test/setup.sh"
[ $# = 0 ] || exec bun test --timeout 120000 "$@"
bun test --timeout 120000 ./test

# Again as on a Mac: on a disk that ignores case, with no watcher. The tests of changes do that by themselves, and the
# long seeded runs are left out, since that disk is slow.
[ "$(uname)" = Darwin ] ||
  IGNORE_CASE=1 bun test --timeout 120000 $(ls ./test/worktrees/*.test.ts | grep -vE 'faults|round-trip|spelling|trials')
