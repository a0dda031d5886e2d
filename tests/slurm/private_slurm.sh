#!/bin/sh
# Runs a command beside a private Slurm of two nodes, which has a loopback network of its own and
# ends with the command. Needs root, and Debian's slurm-wlm, munge and iproute2.
set -eu
if [ "$1" != --inside ]; then
    exec unshare --net --uts --pid --fork --kill-child --mount-proc sh "$0" --inside "$@"
fi
shift
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, the resolver thinks there is no IPv4

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
chmod 755 "$state"
export SLURM_CONF="$state/slurm.conf"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node-%n
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node-%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MailProg=/bin/true
GresTypes=gpu
NodeName=DEFAULT NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=16384 Gres=gpu:1
NodeName=localhost Port=17001
NodeName=second Port=17002
PartitionName=test Nodes=ALL Default=YES State=UP
END
echo "Name=gpu File=/dev/null" >"$state/gres.conf" # a stand-in, for jobs to ask for

mungekey --create --keyfile "$state/munge.key"
munged --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munge.pid" --seed-file "$state/munge.seed" --log-file "$state/munge.log"
slurmctld -D >"$state/controller.log" 2>&1 &
for node in localhost second; do
    slurmd -D -N $node >"$state/$node.log" 2>&1 &
done
timeout 60 srun --quiet --nodes=2 true || { tail -n 20 "$state"/*.log; exit 1; }
"$@"
