# reader ROOT COUNTER... prints two samples of this host's counters. It is a hostscript, and needs only sh and sleep.
root=$1; shift;
place=${OMPI_COMM_WORLD_LOCAL_RANK:-${MPI_LOCALRANKID:-${SLURM_LOCALID:-0}}};

get() { value=; { read -r value <"$1"; } 2>/dev/null; [ -n "$value" ]; };

# This sets kind and nic to the interface that shares a port's wire.
interface_of() {
  kind=software; get "$1/parent" && nic=$value && return;
  kind=ethernet; get "$2/gid_attrs/ndevs/0" && nic=$value && return;
  kind=ipoib; nic=;
  for net in "$1"/device/net/*; do
    get "$net/type" && [ "$value" = 32 ] || continue;
    get "$net/dev_port" && [ "$value" != 0 ] || get "$net/dev_id" || value=0;
    [ $((value + 1)) = "${2##*/}" ] && nic=$nic${nic:+,}${net##*/};
  done;
};

sample() {
  for port in "$root"/sys/class/infiniband/*/ports/*; do
    [ -d "$port" ] || continue;
    device=${port%/ports/*}; values=;
    for counter; do get "$port/$counter" && values="$values $counter=${value%% *}"; done;
    # The first line is DRIVER=name.
    get "$device/device/uevent" && values="$values $value";
    interface_of "$device" "$port"; get "$port/state";
    say port "$turn ${device##*/}:${port##*/} state=${value%%:*} $kind=$nic$values";
  done;
  for net in "$root"/sys/class/net/*; do
    # A bond, VLAN or bridge would count the bytes of what is below it again.
    for lower in "$net"/lower_*; do [ -e "$lower" ] && continue 2; done;
    values=;
    for counter in type statistics/tx_bytes statistics/rx_bytes statistics/tx_packets statistics/rx_packets; do
      get "$net/$counter" && values="$values $counter=$value";
    done;
    say net "$turn ${net##*/}$values";
  done;
  { while read -r label _ _ _ _ _ _ _ _ _ received sent _; do
    [ "$label" = Tcp: ] && [ "$sent" != OutSegs ] && say tcp "$turn segments sent=$sent received=$received";
  done <"$root/proc/net/snmp"; } 2>/dev/null;
};

cpus=-;
{ while read -r label value; do [ "$label" = Cpus_allowed_list: ] && cpus=$value; done </proc/self/status; } 2>/dev/null;
get /proc/sys/kernel/hostname;
say rank "${value:-localhost} $cpus";
if [ "$place" = 0 ]; then
  turn=0; sample "$@"; sleep 0.25 2>/dev/null || sleep 1; turn=1; sample "$@";
fi;
say end
