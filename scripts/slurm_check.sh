#!/usr/bin/env bash
# Starts a one-node Slurm that only loopback can reach, and runs scripts/slurm_check.py on it.
# Run it as root on a Debian or Ubuntu machine that you can spare, such as a container:
#   scripts/slurm_check.sh [FOLDER]
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)

if [ "${1:-}" != --inside ]; then
  if [ ! -x /usr/sbin/slurmctld ] || [ ! -x /usr/sbin/slurmd ]; then
    export DEBIAN_FRONTEND=noninteractive
    apt-get update -qq
    apt-get install -qq --no-install-recommends slurmctld slurmd slurm-client munge iproute2
  fi
  make --silent -C "$repo" .venv/bin/scatflow
  folder=$(realpath "${1:-$(mktemp -d)}")
  mkdir -p "$folder"
  # New namespaces: no other network exists, and every daemon and job ends with this script.
  exec unshare --net --uts --pid --fork --kill-child --mount-proc "$0" --inside "$folder"
fi

folder=$2
cd "$folder"
mkdir -p slurm/{state,spool}
hostname localhost
ip link set lo up
# Slurm resolves no name on a machine whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

export SLURM_CONF=$folder/slurm/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=check
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$folder/slurm/munge.socket
StateSaveLocation=$folder/slurm/state
SlurmdSpoolDir=$folder/slurm/spool
SlurmctldPidFile=$folder/slurm/slurmctld.pid
SlurmdPidFile=$folder/slurm/slurmd.pid
SlurmctldLogFile=$folder/slurm/slurmctld.log
SlurmdLogFile=$folder/slurm/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=localhost Default=YES
CONF

[ -f slurm/munge.key ] || mungekey --create --keyfile slurm/munge.key
munged --force --key-file "$folder/slurm/munge.key" --socket "$folder/slurm/munge.socket" \
  --pid-file "$folder/slurm/munged.pid" --log-file "$folder/slurm/munged.log" \
  --seed-file "$folder/slurm/munged.seed"
slurmctld
slurmd

"$repo/.venv/bin/python" "$repo/scripts/slurm_check.py"
echo "Logs and results: $folder"
