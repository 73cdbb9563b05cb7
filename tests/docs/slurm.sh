#!/bin/sh
# Runs a command beside a real one-node Slurm with two GPUs, of which a job has taken the first. It must be the first
# process of new PID, network and UTS namespaces, and keeps its files in ./slurm.
set -eu
[ $$ = 1 ]
hostname localhost
ip link set lo up
# Slurm resolves no name on a host that has only the loopback's address.
ip address add 192.0.2.1/32 dev lo

mkdir slurm
export SLURM_CONF="$PWD/slurm/slurm.conf"
ln -s /dev/null slurm/gpu0 && ln -s /dev/zero slurm/gpu1 # it takes any device file for a GPU
echo "Name=gpu File=$PWD/slurm/gpu[0-1]" >slurm/gres.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
StateSaveLocation=$PWD/slurm
SlurmdSpoolDir=$PWD/slurm
SlurmctldPidFile=$PWD/slurm/slurmctld.pid
SlurmdPidFile=$PWD/slurm/slurmd.pid
GresTypes=gpu
NodeName=localhost CPUs=2 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES
END
/usr/sbin/slurmctld -D >slurm/slurmctld.log 2>&1 &
/usr/sbin/slurmd -D >slurm/slurmd.log 2>&1 &
until [ "$(sinfo --noheader --format=%T 2>/dev/null)" = idle ]; do sleep 0.1; done
sbatch --quiet --gres=gpu:1 --output=/dev/null --wrap 'sleep 600'
"$@"
