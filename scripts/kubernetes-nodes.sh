# shellcheck shell=bash
# The nodes of scripts/kubernetes, which sources this file.

# This node's pods each have a routed veth and no bridge, as under kind or Calico.
ROUTED_NODE=node-2

need_cgroups() { [[ -d /sys/fs/cgroup/memory ]] || die "a node needs cgroup v1 mounts; use nsenter, not 'ip netns exec'"; }

# The node rewrites routes and firewall rules, so it only accepts an unconnected namespace.
check_node() {
  # The kernel shows this setting in the initial network namespace only.
  [[ ! -e /proc/sys/net/core/netdev_max_backlog ]] || die "--node refuses the initial network namespace"
  [[ -z $(ip -4 route; ip -6 route) ]] || die "--node needs a network namespace without routes"
  need_cgroups
  need containerd ctr runc kubelet kube-proxy coredns nft busybox unshare nsenter findmnt "$CNI_BIN/bridge"
}

# Write images.tar: one busybox layer, tagged both "busybox" and "pause".
build_images() (
  mkdir -p "$dir"/node/image/root/{bin,tmp}
  cd "$dir/node/image"
  cp "$(command -v busybox)" root/bin/
  root/bin/busybox --install root/bin
  chmod -R 755 root && chmod 1777 root/tmp
  tar -C root -cf layer.tar .
  cat >config.json <<JSON
{"os": "linux", "architecture": "$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')",
 "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "2147483647"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -c-64)"]}}
JSON
  echo '[{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": ["busybox:latest", "pause:latest"]}]' >manifest.json
  tar -cf ../images.tar manifest.json config.json layer.tar
)

# write_node_config DIRECTORY POD-SUBNET
write_node_config() {
  local plugin='"type": "bridge", "bridge": "cni0", "hairpinMode": true, "isGateway": true'
  [[ ${1##*/} != "$ROUTED_NODE" ]] || plugin='"type": "ptp"'
  mkdir -p "$1"/{lib,log}
  cat >"$1/containerd.toml" <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "pause:latest"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "$CNI_BIN", conf_dir = "$1"}
TOML
  cat >"$1/pods.conflist" <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{$plugin,
 "ipam": {"type": "host-local", "subnet": "$2", "routes": [{"dst": "0.0.0.0/0"}]}}]}
JSON
  cat >"$1/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
oomScoreAdj: 0
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
clusterDomain: cluster.local
clusterDNS: [$API_IP]
resolvConf: ""
kubeAPIQPS: 5000
kubeAPIBurst: 5000
failSwapOn: false
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 0%}
volumePluginDir: /var/lib/kubelet/volume-plugins
YAML
  # A heartbeat every 2 s, so that a test can shorten the controller's grace for a lost node.
  ((nodes == 1)) || echo "nodeLeaseDurationSeconds: 8" >>"$1/kubelet.yaml"
}

# As kubeadm answers for cluster.local (TTL 30, uncached), but forwarding nothing.
start_dns() {
  cat >"$dir/node/Corefile" <<CONF
.:53 {
  bind $API_IP
  errors
  ready 127.0.0.1:8181
  kubernetes cluster.local in-addr.arpa ip6.arpa {
    kubeconfig $dir/kubeconfig upstream
    pods insecure
    ttl 30
  }
  loadbalance
}
CONF
  start coredns -conf "$dir/node/Corefile"
}

# node_init KUBELET-FLAGS...: process 1 of a node, with all its own namespaces but the network.
# When it dies, so does every container, and every mount goes with it.
node_init() {
  local target type options path
  findmnt -rn -t cgroup,cgroup2 -o TARGET,FSTYPE,FS-OPTIONS | while read -r target type options; do
    umount "$target" && mount -t "$type" -o "$options" cgroup "$target"
  done
  mount -t tmpfs tmpfs /run
  # kubelet insists on setting these kernel-wide values; give it private files to write.
  for path in /proc/sys/{vm/{overcommit_memory,panic_on_oom},kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}}; do
    cat "$path" >"/run/${path##*/}" && mount --bind "/run/${path##*/}" "$path"
  done
  mount --bind "$home/log" /var/log
  mount --bind "$home/lib" /var/lib
  mount --make-rshared /
  umask 022
  containerd --config "$home/containerd.toml" >"$logs.containerd.log" 2>&1 &
  for _ in {1..600}; do [[ -S /run/containerd/containerd.sock ]] && break; sleep 0.05; done
  ctr -n k8s.io images import "$dir/node/images.tar"
  kubelet --config "$home/kubelet.yaml" --kubeconfig "$dir/node/kubeconfig" "$@" >"$logs.kubelet.log" 2>&1 &
  wait -n
}

# Move into a new child of each current cgroup, so that the caller's limits still apply.
enter_cgroups() {
  local controllers path group
  while IFS=: read -r _ controllers path; do
    controllers=${controllers#name=}
    group=/sys/fs/cgroup/${controllers:-unified}${path%/}/kubernetes-$BASHPID
    mkdir "$group" && echo "$group" >>"$dir/node/cgroups"
    if [[ $controllers == cpuset ]]; then
      for path in cpuset.cpus cpuset.mems; do cat "$group/../$path" >"$group/$path"; done
    fi
    echo "$BASHPID" >"$group/cgroup.procs"
  done <<<"$(</proc/self/cgroup)"
}

# The path of a node's network namespace. A single node has the caller's.
network_of() {
  if ((nodes == 1)); then echo /proc/self/ns/net; return; fi
  awk -v name="$1.network" '$1 == name { print "/proc/" $2 "/ns/net" }' "$dir/pids"
}
on_node() { nsenter --net="$(network_of "$1")" "${@:2}"; }
has_own_network() { [[ -e $(network_of "$1") && ! $(network_of "$1") -ef /proc/self/ns/net ]]; }

# add_pod_bridge NODE ADDRESS
add_pod_bridge() {
  on_node "$1" ip link add cni0 address 02:00:0a:f4:00:01 type bridge
  on_node "$1" ip address add "$2" dev cni0
  on_node "$1" ip link set cni0 up
}

forward_packets() { on_node "$1" sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'; }

# Node N is 10.240.0.1N, and its pods are in 10.244.N.0/24. Each node has a route to the others' pods.
connect_node() {
  local name=node-$1 other
  launch "$name.network" unshare --net sleep infinity
  await has_own_network "$name"
  ip link add "$name" up master nodes type veth peer name eth0 netns "$(network_of "$name")"
  ip route add "10.244.$1.0/24" via "10.240.0.1$1"
  on_node "$name" ip link set lo up
  on_node "$name" ip link set eth0 up
  on_node "$name" ip address add "10.240.0.1$1/24" dev eth0
  on_node "$name" ip route add default via "$API_IP"
  [[ $name == "$ROUTED_NODE" ]] || add_pod_bridge "$name" "10.244.$1.1/24"
  forward_packets "$name"
  for ((other = 0; other < nodes; other++)); do
    ((other == $1)) || on_node "$name" ip route add "10.244.$other.0/24" via "10.240.0.1$other"
  done
}

start_network() {
  local n
  mkdir -p "$dir/node"
  readlink /proc/self/ns/net >"$dir/node/netns"
  if ((nodes == 1)); then
    add_pod_bridge node "$API_IP/${POD_CIDR#*/}"
    forward_packets node
    ip route add "$SERVICE_CIDR" dev cni0
    return
  fi
  echo 0 >/proc/sys/net/ipv4/ip_forward # the nodes' default route ends here
  ip link add nodes address 02:00:0a:f0:00:01 up type bridge
  ip address add "$API_IP/24" dev nodes
  for ((n = 0; n < nodes; n++)); do connect_node "$n"; done
}

# start_kubelet NODE ADDRESS POD-SUBNET FLAGS...
start_kubelet() {
  write_node_config "$dir/node/$1" "$3"
  (
    enter_cgroups
    dir=$dir home=$dir/node/$1 logs=$dir/$1 exec setsid nsenter --net="$(network_of "$1")" \
      unshare --pid --mount --cgroup --ipc --uts --mount-proc --kill-child \
      bash -ec "$(declare -f node_init); node_init \"\$@\"" node --hostname-override "$1" --node-ip "$2" "${@:4}"
  ) >"$dir/$1.log" 2>&1 </dev/null &
  record "$1"
}

node_ready() { api "/api/v1/nodes/$1" | tee "$dir/node/status" | grep KubeletReady && ! grep not-ready "$dir/node/status"; }

start_nodes() {
  local n name names=() zones=(zone-a zone-b)
  build_images
  print_kubeconfig "https://$API_IP:${server##*:}" >"$dir/node/kubeconfig"
  if ((nodes == 1)); then
    names=(node)
    start_kubelet node "$API_IP" "$POD_CIDR"
  else
    for ((n = 0; n < nodes; n++)); do
      names+=("node-$n")
      start_kubelet "node-$n" "10.240.0.1$n" "10.244.$n.0/24" --node-labels "topology.kubernetes.io/zone=${zones[n % 2]}"
    done
  fi
  start_dns
  for name in "${names[@]}"; do
    await node_ready "$name"
    # The zeros keep kube-proxy away from kernel-wide connection tracking settings.
    start_as "$name.kube-proxy" nsenter --net="$(network_of "$name")" kube-proxy --kubeconfig "$dir/node/kubeconfig" \
      --hostname-override "$name" --proxy-mode nftables --cluster-cidr "$POD_CIDR" --conntrack-max-per-core 0 --oom-score-adj 0
  done
  await curl -fsS -m 5 --noproxy '*' http://127.0.0.1:8181/ready
  for name in "${names[@]}"; do await on_node "$name" nft list chain ip kube-proxy services; done
}

# Remove the node's cgroups (busy until its containers have died), network and files.
clean_node() {
  local group netns link
  need_cgroups
  [[ ! -e $dir/node/cgroups ]] || while read -r group; do
    for _ in {1..200}; do
      [[ -d $group ]] || break
      find "$group" -depth -type d -delete 2>/dev/null || sleep 0.1
    done
    [[ ! -d $group ]] || die "could not remove $group"
  done <"$dir/node/cgroups"
  # Called from another namespace, leave the network to whoever deletes the node's.
  netns=$(<"$dir/node/netns")
  if [[ $(readlink /proc/self/ns/net) == "$netns" ]]; then
    for link in cni0 nodes node-{0,1,2}; do ip link delete "$link" 2>/dev/null || true; done
    for family in ip ip6; do nft delete table "$family" kube-proxy 2>/dev/null || true; done
  fi
  rm -rf "$dir/node"
}
