# round OPTIONS HOST... ROLE... runs this host's ends of a round's flows, all at once. It is a hostscript.
# A HOST is the position of its ROLE among the arguments, and then the names of its peers.
# A ROLE is "none" or lists ends, as DEVICE/PORT/CPUS/TCP/PEER. PEER is a position in HOST, or 0 to receive.
set -f; options=$1;
eval "host=\${$((rank + 2))}"; eval "role=\${${host%% *}}";
for program in ib_write_bw taskset; do command -v $program >/dev/null || say lacks $program; done;

# When the process that the launcher started is gone, a zombie or an orphan, have timeout end all of this.
(while read -r _ _ state parent _ <"/proc/$launched/stat" && [ "$state" != Z ] && [ "$parent" = "$launcher" ]; do sleep 0.2; done; kill $PPID) >/dev/null 2>&1 & watchdog=$!;

# At the deadline timeout ends perftest, and the shells live on to report.
trap : TERM;
run() {
  trap 'late=1' TERM; late=;
  number=$1; IFS=/; set -- $2; unset IFS;
  command="${3:+taskset -c $3} ib_write_bw $options -d $1 -i $2 -p $4"; peer=$5;
  set -- $host; [ "$peer" = 0 ] || eval "command=\"\$command \${$peer}\"";
  # Keep the errors, and then the row of figures. A sender does not wait for its receiver to listen.
  while said=$({ $command | grep '^ *[0-9]'; } 2>&1); [ -z "$late" ] && [ "${said#*Couldn?t connect to}" != "$said" ] && sleep 0.2; do :; done;
  printf '%s %.1000s\n' "$number" "$(echo $said)";
};
results=$(number=0; for end in ${role#none}; do run $number "$end" & number=$((number + 1)); done; wait);
kill $watchdog 2>/dev/null;
printf '%s\n' "$results" | tr -d '{}' | { while read -r result; do say flow $result; done; say end; }
