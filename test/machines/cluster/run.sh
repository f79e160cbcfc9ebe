#!/bin/sh
# Installs and starts a two-node Kubernetes cluster, runs a command beside it, and removes it. It needs root on Linux.
# The command is the cluster suite unless one is given.
set -e
root=$(cd "$(dirname "$0")/../../.." && pwd)
[ "$(id -u)" = 0 ] || { echo "The cluster suite needs root, to give the cluster ids that no user has." >&2; exit 1; }
. "$root/test/setup.sh"
from_debian containerd:containerd runc:runc /usr/lib/cni/loopback:containernetworking-plugins busybox:busybox-static
from_conda kubernetes kube-apiserver:kubernetes-server=1.34.3 kubectl-convert:kubernetes-client=1.34.3 etcd:etcd=3.4.16
require_all

# Root in the cluster is this id outside it, so that the cluster can change nothing of the machine's.
first_id=1900000
DELEG8_CLUSTER=$(mktemp -d /tmp/deleg8-cluster.XXXXXX)
export DELEG8_CLUSTER
cd "$DELEG8_CLUSTER"
mkdir -p kubernetes tools/node_modules
cp "$root"/test/machines/cluster/start.sh .
touch tools/bun
mkfifo mapped restart
chown -R "$first_id:$first_id" . && chmod 755 .

# Those ids may not be let into the folders where the programs lie, so these are mounted here first.
unshare --mount --pid --fork --kill-child sh -ec '
  mount --bind "$1" kubernetes; mount --bind "$2" tools/node_modules; mount --bind "$3" tools/bun
  mount -t proc proc /proc
  setpriv --reuid="$4" --regid="$4" --clear-groups \
    unshare --user --net --uts --ipc sh -c "read _ <mapped; exec unshare --mount --pid --fork --mount-proc sh start.sh" &
  until [ "$(readlink /proc/$!/ns/user)" != "$(readlink /proc/self/ns/user)" ]; do sleep 0.05; done
  for map in uid_map gid_map; do echo "0 $4 65536" >/proc/$!/$map; done
  echo >mapped
  wait' sh "$(dirname "$(command -v kube-apiserver)")" "$root/test/node_modules" "$(command -v bun)" "$first_id" >start.log 2>&1 &
cluster=$!

finish() {
  status=$?
  [ "$status" = 0 ] || tail -n 15 "$DELEG8_CLUSTER"/*.log >&2
  # All else ends with the first process of its pid namespace, which unshare waits for.
  kill -KILL $(pgrep -P "$cluster") 2>/dev/null || true
  wait "$cluster" 2>/dev/null || true
  rm -rf "$DELEG8_CLUSTER"
  exit "$status"
}
trap finish EXIT
trap 'exit 1' INT TERM

tries=0
until [ -e ready ]; do
  [ $((tries += 1)) -lt 600 ] && kill -0 "$cluster" || exit 1
  sleep 0.2
done

cd "$root"
names="on a cluster|$(paste -s -d '|' test/machines/cluster/conformance.txt)"
[ $# -gt 0 ] || set -- bun test --timeout 180000 ./test/machines/cluster/suite.ts --test-name-pattern "$names"
PATH="$(dirname "$(command -v kube-apiserver)"):$PATH" nsenter --net --target "$(pgrep -P "$(pgrep -P "$cluster")")" "$@"
