#!/usr/bin/env bash
# rdma.sh 'COMMAND' boots emulated four-socket nodes with soft-RoCE rails, runs
# COMMAND as root on node0 with this script's input and output, and exits with
# its status: 124 when time ran out, 125 when the testbed failed.
# docs/testbed.md describes the guests, and .ci/install lists the packages.
#
# The guests run this machine's programs, such as ib_write_bw (give it -F -x 1 -u 20)
# and numactl, and two of their own:
#   on node1 COMMAND              runs a command on the other guest
#   limit RATE FACTOR [RAIL...]   sets RATE and REMOTE_FACTOR anew, on one guest
# So `on node1 limit 1.5mbit 1 rail1` slows one rail of one guest, in both directions.
set -euo pipefail
[ $# = 1 ] || { echo "usage: $0 'COMMAND'" >&2; exit 125; }
: "${NODES:=2}"     # 1 or 2 guests
: "${CORES:=1}"     # cores of each socket
: "${MEM:=512}"     # MiB of each socket
: "${RAILS:=0 1}"   # the socket of each device: mlx4_0, mlx4_1, and up to four more
: "${PLANES:=0}"    # 1 gives each rail a switch and a subnet of its own
: "${RATE:=}"       # what a rail carries each way, such as 3mbit
: "${REMOTE_FACTOR:=1}" # the part of RATE that processes bound to other sockets may send; receiving is free
: "${LOCALITY:=1}"  # 0 leaves the devices without a PCI parent, as stock soft-RoCE has them
: "${TIMEOUT:=600}" # seconds, boot included
: "${SHARE:=}"      # a folder that the guests can write as /share, where COMMAND starts
: "${CACHE:=${XDG_CACHE_HOME:-$HOME/.cache}/railyard-testbed}"

parts=$(cd "$(dirname "$0")/rdma" && pwd)
read -ra rails <<<"$RAILS"
tmp=$(mktemp -d)
guests=()
cleanup() {
  [ $BASHPID = $$ ] || return 0
  kill "${guests[@]}" 2>/dev/null || :
  wait
  rm -rf "$tmp"
}
trap cleanup EXIT
trap 'exit 125' ERR INT TERM

# The built files are kept under a digest of all that they are made from.
built=$CACHE/$({ cat "$parts"/{prepare.sh,rxe_*.c}; dpkg-query -W openmpi-bin; } | sha256sum | cut -c1-12)
mkdir -p "${SHARE:=$tmp/share}" "$CACHE"
flock "$CACHE/lock" bash "$parts/prepare.sh" "$built" >&2 </dev/null

make_initrd() {
  mkdir -p "$tmp"/initrd/{bin,modules}
  cp "$(command -v busybox)" "$tmp/initrd/bin"
  cp "$built"/modules/* "$tmp/initrd/modules"
  install "$parts/init.sh" "$tmp/initrd/init"
  (cd "$tmp/initrd" && find . | cpio --quiet -oH newc) >"$tmp/initrd.cpio"
}

# The guests see this folder as /run/ctl.
make_control_folder() {
  mkdir "$tmp/ctl"
  install "$parts"/{boot.sh,on,limit} "$built"/{mca_btl_openib.so,rxe_*.ko} "$tmp/ctl"
  plugins=$(ompi_info --path pkglibdir --parsable | cut -d: -f3)
  declare -p NODES rails PLANES RATE REMOTE_FACTOR LOCALITY plugins >"$tmp/ctl/settings"
  printf '%s\n' "$1" >"$tmp/ctl/command"
  : >"$tmp/ctl/output"
}

# The add_ functions append to the array qemu, for the guest $node.
add_sockets() {
  local s other
  qemu+=(-m $((4 * MEM)) -smp "sockets=4,cores=$CORES,threads=1")
  for s in 0 1 2 3; do
    qemu+=(-object "memory-backend-ram,id=memory$s,size=${MEM}M"
      -numa "node,nodeid=$s,memdev=memory$s,cpus=$((s * CORES))-$((s * CORES + CORES - 1))")
  done
  for s in 0 1 2; do
    for other in $(seq $((s + 1)) 3); do qemu+=(-numa "dist,src=$s,dst=$other,val=21"); done
  done
}

# add_nic NUMBER BUS HUB. boot.sh knows a NIC by the end of its address.
add_nic() {
  qemu+=(-netdev "hubport,id=nic$1,hubid=$3"
    -device "virtio-net-pci,netdev=nic$1,bus=$2,romfile=,mac=52:54:00:00:0$node:0$1")
}

# Hub 0 is the management network. A socket joins each hub to the other guest's.
last_hub=$((PLANES ? ${#rails[@]} : 1))
add_networks() {
  local nic hub server=(on off)
  add_nic 0 pcie.0 0
  for nic in $(seq ${#rails[@]}); do
    qemu+=(-device "pxb-pcie,id=bridge$nic,bus=pcie.0,bus_nr=$((32 * nic)),numa_node=${rails[nic - 1]}"
      -device "pcie-root-port,id=slot$nic,bus=bridge$nic,chassis=$nic")
    add_nic "$nic" "slot$nic" $((PLANES ? nic : 1))
  done
  [ "$NODES" != 1 ] || return 0
  for hub in $(seq 0 $last_hub); do
    qemu+=(-netdev "stream,id=wire$hub,server=${server[node]},addr.type=unix,addr.path=$tmp/wire$hub"
      -netdev "hubport,id=uplink$hub,hubid=$hub,netdev=wire$hub")
  done
}

start_guest() {
  qemu=(-nodefaults -display none -no-reboot -accel tcg -machine q35 -cpu Nehalem
    -kernel "$built/vmlinuz" -initrd "$tmp/initrd.cpio"
    -append "console=ttyS0 quiet panic=-1 mitigations=off node=$node" -serial "file:$tmp/console$node"
    -chardev stdio,id=input -device virtio-serial-pci -device virtserialport,chardev=input
    -virtfs "local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap"
    -virtfs "local,path=$SHARE,mount_tag=share,security_model=none"
    -virtfs "local,path=$tmp/ctl,mount_tag=ctl,security_model=none")
  add_sockets
  add_networks
  timeout --foreground "$TIMEOUT" qemu-system-x86_64 "${qemu[@]}" <&0 >"$tmp/qemu$node" 2>&1 &
  guests+=($!)
}

make_initrd
make_control_folder "$1"
node=0 start_guest
if [ "$NODES" != 1 ]; then
  while [ ! -S "$tmp/wire$last_hub" ] && kill -0 "${guests[0]}" 2>/dev/null; do sleep 0.1; done
  node=1 start_guest </dev/null
fi

tail -n +1 -s 0.1 -f --pid "${guests[0]}" "$tmp/ctl/output" &
printer=$!
status=0
wait -n "${guests[@]}" || status=$?
kill "${guests[@]}" 2>/dev/null || :
wait $printer
[ ! -s "$tmp/ctl/status" ] || exit "$(<"$tmp/ctl/status")"
tail -n 30 "$tmp"/qemu? "$tmp"/console? >&2
exit $((status == 124 ? 124 : 125))
