#!/bin/sh
set -eu
cd "$(dirname "$0")/.."
bun install --frozen-lockfile
(cd test && bun install --frozen-lockfile)
exec bun test --timeout 120000 ./test
