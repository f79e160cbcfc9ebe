#!/bin/sh
# The deleg8 command, for callers that may not have Bun on their PATH.
case $0 in /*) root=$0 ;; *) root=$PWD/$0 ;; esac
root=${root%/*}/..
. "$root/server/start/bun.sh"
need_bun
exec_bun "$root/server/deleg8.ts" "$@"
