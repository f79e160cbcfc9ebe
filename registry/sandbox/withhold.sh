# Bash reads this first, as BASH_ENV, where a backend and its commands share one environment.
# It takes the backend's keys from a command. A script, which may be the backend's own starter, keeps them.
if [ -n "${BASH_EXECUTION_STRING-}" ]; then
  unset ${DELEG8_WITHHELD-} DELEG8_WITHHELD
fi
if [ -r "${DELEG8_BASH_ENV-}" ]; then
  . "$DELEG8_BASH_ENV"
fi
