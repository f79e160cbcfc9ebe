#!/bin/sh
# Sets up, then runs the whole benchmark, or the parts given.
set -e
root=$(cd "$(dirname "$0")/../.." && pwd)
{
  . "$root/test/setup.sh"
  from_debian rg:ripgrep
  from_conda bench pytest:pytest=9.1.1 ruff:ruff=0.16.9
  require_all
  (cd test/bench && bun install --frozen-lockfile)
} >&2
exec bun test/bench/main.ts "$@"
