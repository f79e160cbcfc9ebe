#!/bin/sh
# Runs the linter and the type checker. The tests' packages must be installed, at least as the quick tests do it.
set -e
cd "$(dirname "$0")/.."
bun test/node_modules/.bin/biome ci .

# Two adapters are written against types that come only with their backends.
unchecked='^$'
if [ ! -d test/node_modules/.codex/protocol ]; then
  echo "The types in registry/backends/codex and omp are checked once npm test has installed those programs."
  unchecked='^registry/backends/(codex|omp)/'
fi
for project in $(git ls-files '*tsconfig.json'); do
  report=$(bun test/node_modules/.bin/tsc --project "$project" --pretty false) && continue
  # An error starts at the margin, and its details are indented.
  printf '%s\n' "$report" | awk -v unchecked="$unchecked" '
    /^[^ ]/ { skip = $0 ~ unchecked }
    !skip { print; failed = 1 }
    END { exit failed }'
done
