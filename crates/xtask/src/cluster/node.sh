# Becomes a node. It runs in mount, UTS, cgroup and network namespaces of its own, so nothing here
# is seen by the machine. $0 is the node's name, and the arguments are the images to load.
set -eu
cd "$FOLDER"
echo "$0" >/proc/sys/kernel/hostname
echo 1 >/proc/sys/net/ipv4/ip_forward

# Mounted afresh, each hierarchy shows this node's cgroup as its root.
umount --recursive /sys/fs/cgroup
mount -t tmpfs tmpfs /sys/fs/cgroup
for controllers in $(cut -d: -f2 /proc/self/cgroup); do
  hierarchy=/sys/fs/cgroup/${controllers#name=}
  case $controllers in name=*) controllers=none,$controllers ;; esac
  mkdir "$hierarchy"
  mount -t cgroup -o "$controllers" cgroup "$hierarchy"
done

# The kubelet insists on these machine-wide settings, so it is shown files that already have them.
pretend() {
  echo "$2" >"${1##*/}"
  mount --bind "${1##*/}" "/proc/sys/$1"
}
pretend kernel/panic 10
pretend kernel/panic_on_oops 1
pretend vm/overcommit_memory 1
pretend vm/panic_on_oom 0

mkdir -p lib log
mount --bind lib /var/lib
mount --bind log /var/log
mount -t tmpfs tmpfs /run
mount --make-rshared /

containerd --config containerd.toml &
until ctr --connect-timeout 1s version >/dev/null 2>&1; do sleep 0.1; done
for image; do ctr --namespace k8s.io images import "$image"; done

# As under systemd, a kubelet that ends is started again.
while :; do
  "$KUBELET" --config kubelet.json --kubeconfig "$KUBECONFIG" --node-ip "$ADDRESS" &
  echo $! >kubelet.pid
  wait $! || sleep 1
done
