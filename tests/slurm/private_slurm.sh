#!/bin/sh
# Runs a command beside a private Slurm of two nodes, which has a loopback network of its own and
# ends with the command. Needs root, and Debian's slurm-wlm, munge and iproute2.
set -eu
if [ "$1" != --inside ]; then
    exec unshare --net --uts --pid --fork --kill-child --mount-proc sh "$0" --inside "$@"
fi
shift
hostname first
ip link set lo up
ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, the resolver thinks there is no IPv4

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
chmod 755 "$state"
printf '127.0.0.1 first localhost\n127.0.0.2 second\n' >"$state/hosts"
mount --bind "$state/hosts" /etc/hosts # in this namespace alone
export SLURM_CONF="$state/slurm.conf"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=first
CommunicationParameters=NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge/socket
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
NodeName=first CPUs=4 RealMemory=16384 Gres=gpu:1
NodeName=second CPUs=4 RealMemory=16384
PartitionName=test Nodes=ALL Default=YES State=UP
END
echo "NodeName=first Name=gpu File=/dev/null" >"$state/gres.conf" # a stand-in, for jobs to ask for

mungekey --create --keyfile "$state/munge.key"
mkdir "$state/munge"
munge="munged --force --key-file $state/munge.key --socket $state/munge/socket \
    --pid-file $state/munge/pid --seed-file $state/munge/seed --log-file $state/munge/log"
$munge
slurmctld -D >"$state/controller.log" 2>&1 &
slurmd -D >"$state/first.log" 2>&1 &
# A node needs a munged of its own, since each accepts a credential only once.
unshare --uts --mount sh -c "hostname second && mount -t tmpfs none $state/munge && $munge &&
    exec slurmd -D" >"$state/second.log" 2>&1 &
timeout -k 1 25 srun --quiet --nodes=2 true || { tail -n 20 "$state"/*.log; exit 1; }
"$@"
