#!/usr/bin/env bash
# Process 1 of a test cluster's namespaces, in the directory that cluster.py has filled. Each part starts again when it is
# killed. All of them end with this script, which ends with its standard input.
set -euo pipefail
here=$PWD

hostname gpu-node
ip link set lo up
ip address add 192.0.2.1/32 dev lo # the kubelet refuses a loopback address for its node

# Whatever the parts write outside this directory goes to copies.
mount -t sysfs none /sys
mount -t tmpfs none /sys/fs/cgroup
for controller in blkio cpu cpuacct cpuset devices freezer memory pids systemd; do
  options=$controller
  [ $controller != systemd ] || options=none,name=systemd
  mkdir /sys/fs/cgroup/$controller
  mount -t cgroup -o $options none /sys/fs/cgroup/$controller
done
for directory in /run /var/lib /var/log /dev/shm; do mount -t tmpfs none $directory; done
cover() {
  echo "$2" >"covers/${1##*/}"
  mount --bind "covers/${1##*/}" "$1"
}
mkdir covers
cover /etc/hosts "127.0.0.1 localhost gpu-node"
cover /etc/resolv.conf "nameserver 127.0.0.1"
cover /proc/sys/vm/overcommit_memory 1
cover /proc/sys/vm/panic_on_oom 0
cover /proc/sys/kernel/panic 10
cover /proc/sys/kernel/panic_on_oops 1
cover /proc/sys/kernel/keys/root_maxkeys 1000000
cover /proc/sys/kernel/keys/root_maxbytes 25000000
mount --make-rshared /

keep() {
  while :; do
    "$@" >>"logs/$1.log" 2>&1 &
    echo $! >"$1.pid"
    wait $! || sleep 0.3
  done &
}
gates=--feature-gates=$GATES
keep etcd --data-dir /var/lib/etcd --unsafe-no-fsync
keep containerd --config containerd.toml
keep kube-apiserver "$gates" --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
  --endpoint-reconciler-type none --service-cluster-ip-range 198.51.100.0/24 --allow-privileged \
  --kubelet-preferred-address-types Hostname --authorization-mode RBAC --token-auth-file tokens.csv \
  --tls-cert-file server.crt --tls-private-key-file server.key --service-account-issuer https://127.0.0.1:6443 \
  --service-account-key-file server.crt --service-account-signing-key-file server.key \
  --audit-policy-file audit.json --audit-log-path logs/audit.jsonl
keep kubectl proxy --unix-socket "$here/api.sock" --reject-paths '^$'
until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
for image in images/*.tar; do ctr -n k8s.io images import "$image" >/dev/null; done
until kubectl get --raw /readyz >/dev/null 2>&1; do sleep 0.3; done

client=(--kubeconfig kubeconfig --leader-elect=false --secure-port 0 --kube-api-qps 500 --kube-api-burst 500 "$gates")
keep kube-scheduler "${client[@]}"
keep kube-controller-manager "${client[@]}" --root-ca-file server.crt --flex-volume-plugin-dir /run/flex \
  --controllers '*,-node-lifecycle-controller'
keep kubelet "$gates" --config kubelet.json --kubeconfig kubeconfig --node-ip 192.0.2.1
cat >/dev/null
