#!/bin/bash
# Sets a guest up and, on node0, runs the command. The kernel's command line sets $node.
set -e
. /run/ctl/settings
export PATH=/run/ctl:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/run TMPDIR=/run

set_up_host() {
  ulimit -l unlimited
  ln -s /proc/self/fd /dev/fd
  echo "node$node" >/proc/sys/kernel/hostname
  rm -f /etc/hosts
  printf '%s\n' '127.0.0.1 localhost' '10.0.0.1 node0' '10.0.0.2 node1' >/etc/hosts
}

set_up_mpi() {
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_plm_rsh_agent=on UCX_WARN_UNUSED_ENV_VARS=n
  # Open MPI 5 reads other names, and not Debian's file.
  export PRTE_MCA_plm_ssh_agent=on PRTE_MCA_prte_if_include=eth0 OMPI_MCA_btl_tcp_if_include=eth0 OMPI_MCA_mpi_yield_when_idle=1
  export HYDRA_LAUNCHER=rsh HYDRA_LAUNCHER_EXEC=/run/ctl/on HYDRA_IFACE=eth0 MPIR_CVAR_CH4_PROGRESS_THROTTLE=1
  # Soft-RoCE's datagrams fail this check.
  export UCX_UD_VERBS_ETH_DGID_CHECK=n
  # A packet waits seconds in the queue of a slow rail, and must not be sent again meanwhile.
  export UCX_RC_TIMEOUT=30s OMPI_MCA_btl_openib_ib_timeout=23
  cp /run/ctl/mca_btl_openib.so "$plugins"
  cat >>/etc/openmpi/openmpi-mca-params.conf <<END
oob_tcp_if_include = eth0
btl_openib_cpc_include = rdmacm
btl_openib_receive_queues = P,65536,64
btl_openib_warn_no_device_params_found = 0
END
}

# name_nic NUMBER NAME
name_nic() {
  local nic
  for nic in /sys/class/net/*; do
    [[ $(<"$nic/address") != 52:*:0$1 ]] || ip link set "${nic##*/}" name "$2"
  done
}

# know_neighbours RAIL SUBNET. RDMA allows ARP a second, which a busy emulator can miss.
know_neighbours() {
  local host other
  for host in 0 1; do
    for other in "${!rails[@]}"; do
      ((PLANES && other != $1)) ||
        echo "neighbour add $2.$host.$((other + 1)) lladdr 52:54:00:00:0$host:0$((other + 1)) dev rail$1"
    done
  done | ip -batch -
}

# A table for each rail makes a packet leave by the rail whose address it bears.
set_up_rail() {
  local subnet=10.$((PLANES ? $1 + 1 : 1)) table=$(($1 + 10))
  local address=$subnet.$node.$(($1 + 1))
  ip -batch - <<END
link set rail$1 mtu 4200 up
address add $address/16 dev rail$1
route add $subnet.0.0/16 dev rail$1 table $table
rule add from $address table $table
END
  know_neighbours "$1" "$subnet"
  rdma link add "mlx4_$1" type rxe netdev "rail$1"
}

set_up_network() {
  local rail ipv4=/proc/sys/net/ipv4/conf/all
  # Where rails share a subnet, each must answer for its own address alone.
  echo 1 >$ipv4/arp_ignore
  echo 2 >$ipv4/arp_announce
  echo 1 >$ipv4/accept_local
  for rail in "${!rails[@]}"; do
    name_nic $((rail + 1)) "rail$rail"
    set_up_rail "$rail"
  done
  name_nic 0 eth0
  ip link set lo up
  ip link set eth0 up
  ip address add "10.0.0.$((node + 1))/24" dev eth0
  [ "$LOCALITY" = 0 ] || busybox insmod /run/ctl/rxe_parent.ko
  busybox insmod /run/ctl/rxe_far.ko
  [ -z "$RATE" ] || limit "$RATE" "$REMOTE_FACTOR"
}

set_up_host
set_up_mpi
set_up_network
cd /share
busybox nc -ll -p 514 -e /bin/sh &
touch "/run/ctl/up$node"
[ "$node" = 0 ] || wait
until [ -e "/run/ctl/up$((NODES - 1))" ]; do sleep 0.2; done

status=0
bash /run/ctl/command </dev/vport*p1 >>/run/ctl/output 2>&1 || status=$?
echo $status >/run/ctl/status
busybox poweroff -f
