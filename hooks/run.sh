# Runs the hook named by $1. Without Bun there is no deleg8, and so nothing for a hook to do.
root=${0%/*}/..
. "$root/server/start/bun.sh"
find_program bun || exit 0
exec_bun "$root/hooks/$1.ts"
