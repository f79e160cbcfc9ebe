#!/bin/sh
# Sets up, then runs all the tests, or the files given.
set -e
root=$(cd "$(dirname "$0")/.." && pwd)
. "$root/test/setup.sh"
[ $# = 0 ] || exec bun test --timeout 120000 "$@"

# Two files at a time, since a test waits about half of its time. More would overload a machine of two cores.
run_files() { bun test --timeout 120000 --parallel=2 --no-isolate "$@"; }
run_files ./test

# Again as on a Mac: on a disk that ignores case, with no watcher. The tests of changes do that by themselves, and the
# long seeded runs are left out, since that disk is slow.
[ "$(uname)" = Darwin ] ||
  (export IGNORE_CASE=1 && run_files $(ls ./test/worktrees/*.test.ts | grep -vE 'faults|round-trip|spelling|trials'))
