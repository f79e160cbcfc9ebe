# The cluster's first process. run.sh starts it in the cluster's folder, inside namespaces of its own.
set -e
here=$PWD
export PATH="$here/kubernetes:/usr/sbin:/usr/bin:/sbin:/bin" HOME="$here" KUBECONFIG="$here/admin.json"
ip link set lo up
mount -t tmpfs tmpfs /run

openssl genrsa -out accounts.key 2048
printf 'admin-token,admin,admin,system:masters\nuser-token,user,user\n' >tokens.csv
for name in admin user; do
  cat >$name.json <<END
{"apiVersion": "v1", "kind": "Config", "current-context": "test",
 "clusters": [{"name": "test", "cluster": {"server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": true}}],
 "users": [{"name": "test", "user": {"token": "$name-token"}}],
 "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}
END
done

etcd --data-dir /run/etcd --unsafe-no-fsync >etcd.log 2>&1 &
# A line written to `restart` kills the API server, which then starts again.
while :; do
  kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=certificates --token-auth-file=tokens.csv \
    --advertise-address=127.0.0.1 --bind-address=127.0.0.1 --endpoint-reconciler-type=none --authorization-mode=RBAC \
    --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key \
    --service-account-issuer=test --service-cluster-ip-range=10.96.0.0/24 --disable-admission-plugins=ServiceAccount \
    --kubelet-preferred-address-types=Hostname >>api.log 2>&1 &
  read -r _ <restart
  kill -KILL $!
  wait $! || true
done &

# The image has only what a pod's first process needs. The suite mounts the machine's /usr for the rest.
mkdir -p image/files/etc image/files/tmp image/files/usr
cp "$(command -v busybox)" image/files/busybox
chmod 1777 image/files/tmp
for folder in bin lib lib64; do ln -s usr/$folder image/files/$folder; done
echo 'agent:x:1000:1000::/home/agent:/bin/bash' >image/files/etc/passwd
tar -C image/files -cf image/layer.tar .
cat >image/config.json <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux", "config": {"Cmd": ["/busybox", "sleep", "2147483647"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum image/layer.tar | cut -d' ' -f1)"]}}
END
echo '[{"Config": "config.json", "RepoTags": ["localhost/agents:1"], "Layers": ["layer.tar"]}]' >image/manifest.json
tar -C image -cf image.tar manifest.json config.json layer.tar

mkdir cni
echo '{"cniVersion": "0.3.1", "name": "loopback", "plugins": [{"type": "loopback"}]}' >cni/10.conflist
until kubectl get --raw /readyz >/dev/null 2>&1; do sleep 0.3; done
kube-scheduler --kubeconfig=admin.json --leader-elect=false --secure-port=0 >scheduler.log 2>&1 &
kube-controller-manager --kubeconfig=admin.json --leader-elect=false --secure-port=0 \
  --controllers=job,ttl-after-finished,garbagecollector,nodelifecycle >controllers.log 2>&1 &

for address in 127.0.0.2 127.0.0.3; do
  node="$here/$address"
  mkdir "$node"
  cat >"$node/containerd.toml" <<END
version = 2
root = "$node/containerd"
state = "/run/$address"
grpc.address = "/run/$address.sock"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/agents:1"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
containerd.snapshotter = "native"
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$here/cni" }
END
  cat >"$node/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $address
healthzPort: 0
containerRuntimeEndpoint: unix:///run/$address.sock
featureGates: { KubeletInUserNamespace: true }
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: { memory.available: "0%" }
imageGCHighThresholdPercent: 100
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
END
  # A kubelet has some paths that cannot be set, so each node gets its own /var.
  unshare --mount sh -ec '
    mkdir -p "$1/var/lib" "$1/var/log"; ln -s /run "$1/var/run"; mount --bind "$1/var" /var; mount --make-rshared /
    containerd --config "$1/containerd.toml" &
    until ctr --address "/run/$2.sock" -n k8s.io images import --snapshotter native image.tar; do sleep 0.2; done
    exec kubelet --config "$1/kubelet.yaml" --kubeconfig admin.json --hostname-override "$2"' sh "$node" $address >$address.log 2>&1 &
done

until [ "$(kubectl get nodes -o jsonpath='{range .items[*]}{.spec.taints}+{end}')" = ++ ]; do sleep 0.3; done
touch ready
wait
